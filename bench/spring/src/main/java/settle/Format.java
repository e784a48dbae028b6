package settle;

/** What stands before, between and after the records of a file. */
enum Format {
    CSV(Payment.HEADER + "\n", "", ""),
    JSONL("", "", ""),
    JSON("[\n", ",\n", "\n]\n"),
    FIXED("", "", ""),
    XML("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<items>\n", "", "</items>\n");

    final String before;
    final String between;
    final String after;

    Format(String before, String between, String after) {
        this.before = before;
        this.between = between;
        this.after = after;
    }
}
