package settle;

import tools.jackson.core.io.JsonStringEncoder;

/** Each format is printed by hand, which is faster than any marshaller of Spring Batch's. */
final class Printers {
    private Printers() {}

    static void print(Format format, Payment payment, StringBuilder out) {
        switch (format) {
            case CSV -> payment.print(out);
            case JSON -> json(payment, out);
            case JSONL -> json(payment, out).append('\n');
            case FIXED -> fixed(payment, out);
            case XML -> xml(payment, out);
        }
    }

    private static StringBuilder json(Payment payment, StringBuilder out) {
        JsonStringEncoder text = JsonStringEncoder.getInstance();
        text.quoteAsString(payment.account(), out.append("{\"id\":").append(payment.id()).append(",\"account\":\""));
        out.append("\",\"booked\":\"").append(payment.booked()).append("\",\"amount\":").append(payment.amount());
        text.quoteAsString(payment.currency(), out.append(",\"currency\":\""));
        text.quoteAsString(payment.merchant(), out.append("\",\"merchant\":\""));
        text.quoteAsString(payment.status(), out.append("\",\"status\":\""));
        return out.append("\"}");
    }

    private static void fixed(Payment payment, StringBuilder out) {
        right(Long.toString(payment.id()), 10, out);
        left(payment.account(), 10, out);
        right(payment.amount().toString(), 12, out.append(payment.booked()));
        left(payment.currency(), 3, out);
        left(payment.merchant(), 40, out);
        left(payment.status(), 10, out);
        out.append('\n');
    }

    private static void left(String text, int width, StringBuilder out) {
        out.append(text).append(" ".repeat(width - text.length()));
    }

    private static void right(String text, int width, StringBuilder out) {
        out.append(" ".repeat(width - text.length())).append(text);
    }

    private static void xml(Payment payment, StringBuilder out) {
        escape(payment.account(), out.append("  <item><id>").append(payment.id()).append("</id><account>"));
        out.append("</account><booked>").append(payment.booked()).append("</booked><amount>").append(payment.amount());
        escape(payment.currency(), out.append("</amount><currency>"));
        escape(payment.merchant(), out.append("</currency><merchant>"));
        escape(payment.status(), out.append("</merchant><status>"));
        out.append("</status></item>\n");
    }

    private static void escape(String text, StringBuilder out) {
        out.append(text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\"", "&quot;"));
    }
}
