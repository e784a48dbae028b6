package settle;

/** Cuts one record of CSV into its fields. */
final class Fields {
    private final String line;
    private int at;

    Fields(String line) {
        this.line = line;
    }

    boolean hasNext() {
        return at <= line.length();
    }

    String next() {
        if (!hasNext()) {
            throw new IllegalArgumentException("too few fields");
        }
        return at < line.length() && line.charAt(at) == '"' ? quoted() : plain();
    }

    private String plain() {
        int comma = line.indexOf(',', at);
        int end = comma < 0 ? line.length() : comma;
        String field = line.substring(at, end);
        at = end + 1;
        return field;
    }

    private String quoted() {
        int close = line.indexOf('"', at + 1);
        while (close >= 0 && line.startsWith("\"", close + 1)) {
            close = line.indexOf('"', close + 2);
        }
        if (close < 0 || close + 1 < line.length() && line.charAt(close + 1) != ',') {
            throw new IllegalArgumentException("a quoted field must end in a quote");
        }
        String field = line.substring(at + 1, close).replace("\"\"", "\"");
        at = close + 2;
        return field;
    }
}
