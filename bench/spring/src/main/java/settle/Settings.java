package settle;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;

/** The command line: every setting is required, as {@code name=value}. */
record Settings(
        Work work,
        Format format,
        String server,
        Path input,
        Path output,
        String repository,
        Database database,
        Loop step,
        int chunk,
        int partitions,
        int threads,
        int steps) {
    /**
     * Settling a file; loading one into a table in two ways; exporting that table; reading or writing a format; and
     * copying any rows as they are, with skips, or with a state.
     */
    enum Work {
        SETTLE,
        JDBC,
        COPY,
        EXPORT,
        READ,
        WRITE,
        ROWS,
        SKIP,
        TALLY
    }

    /** Spring Batch 6 has two chunk loops: ChunkOrientedStep, and the older one inside a TaskletStep. */
    enum Loop {
        CHUNK,
        TASKLET
    }

    Settings {
        // The repository reads and then writes in one transaction, which SQLite refuses beside another writer.
        if (database == Database.SQLITE && threads > 1) {
            throw new IllegalArgumentException("threads need database=hsqldb");
        }
    }

    static Settings parse(String[] arguments) {
        Map<String, String> values = new HashMap<>();
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            values.put(pair[0], pair.length == 2 ? pair[1] : null);
        }
        Settings settings = new Settings(
                Work.valueOf(take(values, "work").toUpperCase(Locale.ROOT)),
                Format.valueOf(take(values, "format").toUpperCase(Locale.ROOT)),
                take(values, "server"),
                Path.of(take(values, "input")),
                Path.of(take(values, "output")),
                take(values, "repository"),
                Database.valueOf(take(values, "database").toUpperCase(Locale.ROOT)),
                Loop.valueOf(take(values, "step").toUpperCase(Locale.ROOT)),
                Integer.parseInt(take(values, "chunk")),
                Integer.parseInt(take(values, "partitions")),
                Integer.parseInt(take(values, "threads")),
                Integer.parseInt(take(values, "steps")));
        if (!values.isEmpty()) {
            throw new IllegalArgumentException("unknown settings " + values.keySet());
        }
        return settings;
    }

    private static String take(Map<String, String> values, String name) {
        String value = values.remove(name);
        if (value == null) {
            throw new IllegalArgumentException("missing " + name + "=VALUE");
        }
        return value;
    }
}
