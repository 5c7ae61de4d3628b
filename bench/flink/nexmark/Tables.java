import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.SourceProvider;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/** The connector "nexmark" of queries.sql: the events, the labels of q13, and the checksum as a sink. */
public final class Tables implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    public String factoryIdentifier() { return "nexmark"; }
    public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        Map<String, String> options = context.getCatalogTable().getOptions();
        if (!options.containsKey("events")) return new LabelTable();
        return new EventTable(new EventSource(
                Long.parseLong(options.get("events")), Boolean.parseBoolean(options.get("linger")), options.get("folder")));
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        RowType row = (RowType) context.getPhysicalRowDataType().getLogicalType();
        return new ChecksumTable(new Checksum(row, context.getCatalogTable().getOptions()));
    }

    record EventTable(EventSource source) implements ScanTableSource {
        public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
        public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) { return SourceProvider.of(source); }
        public DynamicTableSource copy() { return this; }
        public String asSummaryString() { return "events"; }
    }

    record LabelTable() implements LookupTableSource {
        public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) { return LookupFunctionProvider.of(new Labels()); }
        public DynamicTableSource copy() { return this; }
        public String asSummaryString() { return "labels"; }
    }

    public static final class Labels extends LookupFunction {
        private final Map<Long, List<RowData>> rows = new HashMap<>();

        @Override
        public void open(FunctionContext context) {
            for (long id = 0; id < 10_000; id++) rows.put(id, List.of(GenericRowData.of(id, StringData.fromString(Long.toString(id)))));
        }

        @Override
        public Collection<RowData> lookup(RowData key) {
            return rows.getOrDefault(key.getLong(0), List.of());
        }
    }

    record ChecksumTable(Checksum sink) implements DynamicTableSink {
        /** With a key it asks for no row's old value, just as the sink that Nexmark uses does not. */
        @Override
        public ChangelogMode getChangelogMode(ChangelogMode offered) {
            ChangelogMode.Builder taken = ChangelogMode.newBuilder();
            for (RowKind kind : offered.getContainedKinds()) {
                if (kind != RowKind.UPDATE_BEFORE || !sink.hasKey()) taken.addContainedKind(kind);
            }
            return taken.build();
        }

        public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) { return SinkV2Provider.of(sink); }
        public DynamicTableSink copy() { return this; }
        public String asSummaryString() { return "checksum"; }
    }
}
