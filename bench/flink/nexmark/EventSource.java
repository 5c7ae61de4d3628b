import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.table.data.RowData;

/**
 * Subtask p of n makes the events p, p+n, p+2n and so on, as Weir's generator does. It keeps no position, since no job restarts.
 *
 * <p>Flink drops the windows of processing time that are open when the input ends. So that q12 can be checked, a source that
 * lingers marks the time of its last event with a file in the folder, and then stays until those windows have closed.
 */
final class EventSource implements Source<RowData, NumberSequenceSplit, Collection<NumberSequenceSplit>> {
    private static final long WINDOW_MS = 10_000, IN_FLIGHT_MS = 2000, FIRING_MS = 1000;

    /** A source must have an enumerator of splits. No reader asks this one for any. */
    private final NumberSequenceSource splits = new NumberSequenceSource(0, 1000);
    private final long count;
    private final boolean lingers;
    private final String folder;

    EventSource(long count, boolean lingers, String folder) {
        this.count = count;
        this.lingers = lingers;
        this.folder = folder;
    }

    private final class Reader implements SourceReader<RowData, NumberSequenceSplit> {
        private final Events events = new Events();
        private final int subtask, step;
        private long next;
        private CompletableFuture<Void> windowsClosed;

        Reader(SourceReaderContext context) {
            subtask = context.getIndexOfSubtask();
            step = context.currentParallelism();
            next = subtask;
        }

        @Override
        public InputStatus pollNext(ReaderOutput<RowData> output) throws IOException {
            if (next < count) {
                output.collect(events.at(next));
                next += step;
                return InputStatus.MORE_AVAILABLE;
            }
            if (lingers && windowsClosed == null) {
                Files.createFile(Path.of(folder, ".last-event-" + subtask));
                long now = System.currentTimeMillis(), closing = ((now + IN_FLIGHT_MS) / WINDOW_MS + 1) * WINDOW_MS;
                windowsClosed = new CompletableFuture<Void>().completeOnTimeout(null, closing + FIRING_MS - now, TimeUnit.MILLISECONDS);
            }
            return isAvailable().isDone() ? InputStatus.END_OF_INPUT : InputStatus.NOTHING_AVAILABLE;
        }

        public CompletableFuture<Void> isAvailable() {
            return windowsClosed == null ? CompletableFuture.completedFuture(null) : windowsClosed;
        }

        public List<NumberSequenceSplit> snapshotState(long checkpoint) { return List.of(); }
        public void start() {}
        public void addSplits(List<NumberSequenceSplit> added) {}
        public void notifyNoMoreSplits() {}
        public void close() {}
    }

    public Boundedness getBoundedness() { return Boundedness.BOUNDED; }
    public SourceReader<RowData, NumberSequenceSplit> createReader(SourceReaderContext context) { return new Reader(context); }
    public SimpleVersionedSerializer<NumberSequenceSplit> getSplitSerializer() { return splits.getSplitSerializer(); }

    public SimpleVersionedSerializer<Collection<NumberSequenceSplit>> getEnumeratorCheckpointSerializer() {
        return splits.getEnumeratorCheckpointSerializer();
    }

    public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> createEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context) {
        return splits.createEnumerator(context);
    }

    public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> restoreEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context, Collection<NumberSequenceSplit> saved) {
        throw new UnsupportedOperationException("the events cannot be resumed");
    }
}
