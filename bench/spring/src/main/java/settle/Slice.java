package settle;

import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A byte range of a CSV file that holds whole records. */
record Slice(Path file, long start, long end) {
    private static final long QUOTES = 0x2222222222222222L;
    private static final long LOW_BITS = 0x7f7f7f7f7f7f7f7fL;

    /** The same file always gives the same cuts, which a restart relies on. */
    static List<Slice> cut(Path file, int count) throws IOException {
        List<Slice> slices = new ArrayList<>();
        try (FileChannel channel = FileChannel.open(file)) {
            long size = channel.size();
            long start = 0;
            for (int left = count; left > 0; left--) {
                long end = left == 1 ? size : boundary(channel, start, start + (size - start) / left);
                slices.add(new Slice(file, start, end));
                start = end;
            }
        }
        return slices;
    }

    /** The first record boundary past {@code target}: a line break with an even count of quotes since {@code start}. */
    private static long boundary(FileChannel channel, long start, long target) throws IOException {
        ByteBuffer block = ByteBuffer.allocateDirect(1 << 16);
        long at = start;
        long quotes = 0;
        while (channel.read(block.clear(), at) > 0) {
            block.flip();
            if (at + block.limit() <= target) {
                quotes += quotesInWholeWords(block);
            }
            while (block.hasRemaining()) {
                byte next = block.get();
                if (next == '"') {
                    quotes++;
                } else if (next == '\n' && quotes % 2 == 0 && at + block.position() > target) {
                    return at + block.position();
                }
            }
            at += block.limit();
        }
        return at;
    }

    /** Eight bytes at a time, because no partition starts until this scan is over. */
    private static int quotesInWholeWords(ByteBuffer block) {
        int quotes = 0;
        int end = block.limit() & -Long.BYTES;
        for (int at = 0; at < end; at += Long.BYTES) {
            long word = block.getLong(at) ^ QUOTES;
            quotes += Long.bitCount(~((word & LOW_BITS) + LOW_BITS | word | LOW_BITS));
        }
        block.position(end);
        return quotes;
    }

    boolean isFirst() {
        return start == 0;
    }

    InputStream open() throws IOException {
        RandomAccessFile source = new RandomAccessFile(file.toFile(), "r");
        source.seek(start);
        return new InputStream() {
            private long left = end - start;

            @Override
            public int read() throws IOException {
                byte[] one = new byte[1];
                return read(one) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
            }

            @Override
            public int read(byte[] into, int offset, int length) throws IOException {
                int read = left == 0 ? -1 : source.read(into, offset, (int) Math.min(length, left));
                left -= Math.max(read, 0);
                return read;
            }

            @Override
            public void close() throws IOException {
                source.close();
            }
        };
    }
}
