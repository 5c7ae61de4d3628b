import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.binary.BinarySegmentUtils;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/**
 * The twin of the Go package bench/nexmark/checksum. Each subtask ends by writing the count of its rows and the sum of their
 * digests to a file in the option "folder". The other options name columns:
 *
 * <ul>
 *   <li>key: a row replaces the earlier one with the same key, and only the final table counts.
 *   <li>tied: these depend on the order of arrival, and are left out.
 *   <li>weight: a row counts as many times as this column says.
 * </ul>
 */
final class Checksum implements Sink<RowData> {
    private final LogicalTypeRoot[] types;
    private final int[] key, checked;
    private final int weight;
    private final String folder;

    Checksum(RowType row, Map<String, String> options) {
        List<String> names = row.getFieldNames();
        List<String> keyNames = List.of(options.getOrDefault("key", "").split(","));
        List<String> tied = List.of(options.getOrDefault("tied", "").split(","));
        types = row.getChildren().stream().map(LogicalType::getTypeRoot).toArray(LogicalTypeRoot[]::new);
        key = IntStream.range(0, types.length).filter(i -> keyNames.contains(names.get(i))).toArray();
        checked = IntStream.range(0, types.length).filter(i -> !tied.contains(names.get(i))).toArray();
        weight = names.indexOf(options.getOrDefault("weight", ""));
        folder = options.get("folder");
    }

    boolean hasKey() {
        return key.length > 0;
    }

    @Override
    public SinkWriter<RowData> createWriter(WriterInitContext context) {
        Path file = Path.of(folder, "totals-" + context.getTaskInfo().getIndexOfThisSubtask());
        return new SinkWriter<>() {
            private final Digests table = new Digests();
            private long outputs, sum;

            @Override
            public void write(RowData row, Context unused) {
                boolean adds = row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER;
                if (hasKey()) {
                    long digest = adds ? digest(row, checked) : 0, old = table.put(digest(row, key), digest);
                    outputs += (adds ? 1 : 0) - (old != 0 ? 1 : 0);
                    sum += digest - old;
                } else {
                    long times = (adds ? 1 : -1) * (weight < 0 ? 1 : row.getLong(weight));
                    outputs += times;
                    sum += times * digest(row, checked);
                }
            }

            @Override
            public void flush(boolean ended) throws IOException {
                if (ended) Files.writeString(file, String.format("{\"outputs\": %d, \"checksum\": \"%016x\"}%n", outputs, sum));
            }

            @Override
            public void close() {}
        };
    }

    private long digest(RowData row, int[] columns) {
        long digest = 0;
        for (int i : columns) {
            long value = switch (types[i]) {
                case BIGINT -> row.getLong(i);
                case DECIMAL -> row.getDecimal(i, 23, 3).toUnscaledLong();
                case TIMESTAMP_WITHOUT_TIME_ZONE -> row.getTimestamp(i, 3).getMillisecond();
                case VARCHAR -> summary((BinaryStringData) row.getString(i));
                default -> throw new IllegalArgumentException("a column of type " + types[i] + " has no digest");
            };
            digest = Long.rotateLeft((digest + value + 1) * 0x9E3779B97F4A7C15L, 29);
        }
        return digest;
    }

    /** Returns the last eight bytes plus the length. It reads whichever form the text has, and converts nothing. */
    private static long summary(BinaryStringData text) {
        // In q16, a row can have a null until a later row replaces it.
        if (text == null) return 0;
        String string = text.getJavaObject();
        int length = string != null ? string.length() : text.getSizeInBytes();
        if (text.getBinarySection() != null && length >= 8) {
            return BinarySegmentUtils.getLong(text.getSegments(), text.getOffset() + length - 8) + length;
        }
        long tail = 0;
        for (int i = length - 1; i >= Math.max(0, length - 8); i--) tail = tail << 8 | (string != null ? string.charAt(i) : text.byteAt(i));
        return tail + length;
    }

    /** A hash table from the digest of a key to that of its row, with no boxing. Zero stands for none. */
    private static final class Digests {
        private long[] pairs = new long[1024];
        private int keys;

        long put(long key, long row) {
            int mask = pairs.length - 2, at = (int) key & mask;
            while (pairs[at] != key && pairs[at] != 0) at = (at + 2) & mask;
            long old = pairs[at + 1];
            if (pairs[at] == 0) keys++;
            pairs[at] = key;
            pairs[at + 1] = row;
            if (4 * keys > pairs.length) grow();
            return old;
        }

        private void grow() {
            long[] old = pairs;
            pairs = new long[2 * old.length];
            keys = 0;
            for (int at = 0; at < old.length; at += 2) {
                if (old[at] != 0) put(old[at], old[at + 1]);
            }
        }
    }
}
