import com.fasterxml.jackson.annotation.JsonUnwrapped;
import com.fasterxml.jackson.core.StreamReadFeature;
import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.databind.PropertyNamingStrategies;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;
import com.fasterxml.jackson.datatype.jsr310.JavaTimeModule;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.api.common.serialization.Encoder;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.PipelineOptions;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.connector.file.src.FileSource;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.fs.FSDataInputStream;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.util.Collector;

/** The Flink side of the pipelines that ../README.md defines. Arguments: WORKLOAD FORMAT INPUT OUTPUT [BROKERS [REGISTRY]]. */
public final class Pipelines {
    static final ObjectMapper JSON = JsonMapper.builder()
            .addModule(new JavaTimeModule())
            .propertyNamingStrategy(PropertyNamingStrategies.SNAKE_CASE)
            .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES)
            .disable(SerializationFeature.WRITE_DATES_AS_TIMESTAMPS)
            .enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER)
            .enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER)
            .build();

    public static void main(String[] args) throws Exception {
        // A type that would need Kryo fails the job.
        Configuration noKryo = new Configuration().set(PipelineOptions.GENERIC_TYPES, false);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment(noKryo);
        String input = args[2], output = args[3];
        Ends ends = args.length > 4 ? new Topics(input, output, args[4]) : new Folders(input, output);
        SerializationSchema<Receipt> byCustomer = r -> r.customerId.getBytes(StandardCharsets.UTF_8);
        switch (args[0] + " " + args[1]) {
            case "orders json" -> ends.write(receipts(ends.read(env, Order.class)), Receipt.class, byCustomer);
            case "orders avro" -> {
                Topics topics = (Topics) ends;
                DataStream<Order> orders = topics.read(env, new AvroOrders.Reader(AvroOrders.prefix(args[5], input)));
                topics.write(receipts(orders), new AvroOrders.Writer(AvroOrders.prefix(args[5], output)), byCustomer);
            }
            case "readings json" -> ends.write(
                    reports(ends.read(env, Reading.class)), Report.class, r -> r.reading.device.getBytes(StandardCharsets.UTF_8));
            case "readings parquet" -> ParquetReports.rows(reports(ends.read(env, Reading.class))).sinkTo(
                    FileSink.forBulkFormat(new Path(output), ParquetReports.writers()).withBucketAssigner(new BasePathBucketAssigner<>()).build());
            default -> throw new IllegalArgumentException("there is no pipeline for " + args[0] + " in " + args[1]);
        }
        env.executeAsync(args[0]);
    }

    static DataStream<Receipt> receipts(DataStream<Order> orders) {
        return orders.keyBy(o -> o.customerId, Types.STRING).process(new Customers());
    }

    static DataStream<Report> reports(DataStream<Reading> readings) {
        return readings.keyBy(r -> r.device, Types.STRING).process(new Devices());
    }

    public static final class Order {
        public String orderId, customerId, currency, coupon;
        public Instant placedAt;
        public Address address;
        public Item[] items;
    }

    public static final class Address {
        public String street, city, zip, country;
    }

    public static final class Item {
        public String sku;
        public int quantity;
        public long cents;
    }

    public static final class Customer {
        public long orders, spent;
        public String lastOrder = "", lastCity = "";
    }

    public static final class Receipt {
        public String orderId, customerId, coupon, previousOrder;
        public Instant placedAt;
        public long cents, orders, spent;
        public boolean moved;
    }

    static final class Customers extends KeyedProcessFunction<String, Order, Receipt> {
        private transient ValueState<Customer> customers;

        @Override
        public void open(OpenContext context) {
            customers = getRuntimeContext().getState(new ValueStateDescriptor<>("customer", Types.POJO(Customer.class)));
        }

        @Override
        public void processElement(Order o, Context ctx, Collector<Receipt> out) throws Exception {
            Customer c = customers.value();
            if (c == null) c = new Customer();
            Receipt r = new Receipt();
            for (Item item : o.items) r.cents += item.quantity * item.cents;
            r.orderId = o.orderId;
            r.customerId = o.customerId;
            r.placedAt = o.placedAt;
            r.coupon = o.coupon;
            r.previousOrder = c.lastOrder;
            r.moved = c.orders > 0 && !c.lastCity.equals(o.address.city);
            c.orders++;
            c.spent += r.cents;
            c.lastOrder = o.orderId;
            c.lastCity = o.address.city;
            customers.update(c);
            r.orders = c.orders;
            r.spent = c.spent;
            out.collect(r);
        }
    }

    public static final class Reading {
        public String id, device, site, operator, note, path, firmware;
        public double latitude, longitude, altitude, temperature, humidity, pressure, wind, bearing, rain;
        public double voltage, current, leakage, vibration, drift;
        public long millis, uptime, signal, errors;
        public boolean charging, calibrated;
    }

    public static final class Device {
        public long readings;
        public double hottest;
        public String hottestSite;
    }

    public static final class Report {
        @JsonUnwrapped public Reading reading;
        public long readings;
        public double hottest;
        public String hottestSite;
    }

    static final class Devices extends KeyedProcessFunction<String, Reading, Report> {
        private transient ValueState<Device> devices;

        @Override
        public void open(OpenContext context) {
            devices = getRuntimeContext().getState(new ValueStateDescriptor<>("device", Types.POJO(Device.class)));
        }

        @Override
        public void processElement(Reading reading, Context ctx, Collector<Report> out) throws Exception {
            Device d = devices.value();
            if (d == null) d = new Device();
            if (d.readings == 0 || reading.temperature > d.hottest) {
                d.hottest = reading.temperature;
                d.hottestSite = reading.site;
            }
            d.readings++;
            devices.update(d);
            Report r = new Report();
            r.reading = reading;
            r.readings = d.readings;
            r.hottest = d.hottest;
            r.hottestSite = d.hottestSite;
            out.collect(r);
        }
    }

    /** Where a pipeline reads and writes, exactly once. Only Kafka's messages have a key. */
    interface Ends {
        <T> DataStream<T> read(StreamExecutionEnvironment env, Class<T> type);

        <T> void write(DataStream<T> out, Class<T> type, SerializationSchema<T> key);
    }

    record Folders(String input, String output) implements Ends {
        public <T> DataStream<T> read(StreamExecutionEnvironment env, Class<T> type) {
            FileSource<T> source = FileSource.forRecordStreamFormat(new JsonFile<>(type), new Path(input)).build();
            return env.fromSource(source, WatermarkStrategy.noWatermarks(), "in");
        }

        public <T> void write(DataStream<T> out, Class<T> type, SerializationSchema<T> key) {
            out.sinkTo(FileSink.forRowFormat(new Path(output), new JsonWriter<>(type))
                    .withBucketAssigner(new BasePathBucketAssigner<>())
                    .withRollingPolicy(OnCheckpointRollingPolicy.build())
                    .build());
        }
    }

    record Topics(String input, String output, String brokers) implements Ends {
        public <T> DataStream<T> read(StreamExecutionEnvironment env, Class<T> type) {
            return read(env, new JsonMessage<>(type));
        }

        <T> DataStream<T> read(StreamExecutionEnvironment env, DeserializationSchema<T> values) {
            KafkaSource<T> source = KafkaSource.<T>builder()
                    .setBootstrapServers(brokers)
                    .setTopics(input)
                    .setBounded(OffsetsInitializer.latest())
                    .setValueOnlyDeserializer(values)
                    .setProperty("isolation.level", "read_committed")
                    .setProperty("max.poll.records", "5000")
                    .setProperty("receive.buffer.bytes", "-1")
                    .build();
            return env.fromSource(source, WatermarkStrategy.noWatermarks(), "in");
        }

        public <T> void write(DataStream<T> out, Class<T> type, SerializationSchema<T> key) {
            write(out, new JsonWriter<>(type), key);
        }

        <T> void write(DataStream<T> out, SerializationSchema<T> values, SerializationSchema<T> key) {
            out.sinkTo(KafkaSink.<T>builder()
                    .setBootstrapServers(brokers)
                    .setRecordSerializer(KafkaRecordSerializationSchema.<T>builder()
                            .setTopic(output)
                            .setKeySerializationSchema(key)
                            .setValueSerializationSchema(values)
                            .build())
                    .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                    .setTransactionalIdPrefix(output)
                    // Flink's default of an hour is more than a broker allows.
                    .setProperty("transaction.timeout.ms", "600000")
                    .setProperty("compression.type", "lz4")
                    .setProperty("batch.size", "524288")
                    .setProperty("linger.ms", "100")
                    .setProperty("send.buffer.bytes", "-1")
                    .build());
        }
    }

    /** Parses a whole file's bytes with one parser, which spares making a String and a parser for each line. */
    static final class JsonFile<T> extends SimpleStreamFormat<T> {
        private final Class<T> type;

        JsonFile(Class<T> type) {
            this.type = type;
        }

        @Override
        public Reader<T> createReader(Configuration config, FSDataInputStream file) throws IOException {
            MappingIterator<T> records = JSON.readerFor(type).readValues(file);
            return new Reader<>() {
                public T read() throws IOException { return records.hasNextValue() ? records.nextValue() : null; }
                public void close() throws IOException { file.close(); }
            };
        }

        @Override
        public TypeInformation<T> getProducedType() {
            return Types.POJO(type);
        }
    }

    static final class JsonMessage<T> extends AbstractDeserializationSchema<T> {
        private final Class<T> type;
        private transient ObjectReader reader;

        JsonMessage(Class<T> type) {
            super(Types.POJO(type));
            this.type = type;
        }

        @Override
        public T deserialize(byte[] message) throws IOException {
            if (reader == null) reader = JSON.readerFor(type);
            return reader.readValue(message);
        }
    }

    static final class JsonWriter<T> implements SerializationSchema<T>, Encoder<T> {
        private final Class<T> type;
        private transient ObjectWriter writer;

        JsonWriter(Class<T> type) {
            this.type = type;
        }

        @Override
        public byte[] serialize(T record) {
            if (writer == null) writer = JSON.writerFor(type);
            try {
                return writer.writeValueAsBytes(record);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        @Override
        public void encode(T record, OutputStream file) throws IOException {
            file.write(serialize(record));
            file.write('\n');
        }
    }
}
