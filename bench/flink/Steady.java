import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.DatagramPacket;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.util.SplittableRandom;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.core.fs.Path;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.OnCheckpointRollingPolicy;
import org.apache.flink.util.Collector;

/**
 * The Flink side of ../steady. Arguments: KEYS PROBE_PORT OUTPUT --configDir FOLDER.
 *
 * <p>It submits the job and prints its id. For each line of input, it stops the job at a savepoint, submits it again
 * and prints the new id. The client stays up, so that an upgrade's pause does not include the start of a JVM.
 */
public final class Steady {
    static final int RATE = 20_000, PROBE_KEYS = 32, PROBE_EVERY = 8, VALUE_BYTES = 200;
    /** An update is a key, and whether it is part of the steady load. */
    static final TypeInformation<Tuple2<Long, Boolean>> UPDATE = Types.TUPLE(Types.LONG, Types.BOOLEAN);
    static final TypeInformation<byte[]> VALUE = PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO;

    public static void main(String[] args) throws Exception {
        Configuration settings = GlobalConfiguration.loadConfiguration(args[4]);
        BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
        while (true) {
            JobClient job = submit(settings, Long.parseLong(args[0]), Integer.parseInt(args[1]), args[2]);
            System.out.println(job.getJobID());
            if (commands.readLine() == null) {
                return;
            }
            String savepoint = job.stopWithSavepoint(false, "file://" + args[4] + "/savepoints", SavepointFormatType.NATIVE).get();
            settings.setString("execution.state-recovery.path", savepoint);
        }
    }

    static JobClient submit(Configuration settings, long keys, int probePort, String output) throws Exception {
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
        DataStream<Tuple2<Long, Boolean>> fill = env.fromSequence(PROBE_KEYS, keys - 1).name("fill").uid("fill")
                .map(key -> Tuple2.of(key, false)).returns(UPDATE);
        DataGeneratorSource<Tuple2<Long, Boolean>> load = new DataGeneratorSource<>(i -> {
            SplittableRandom random = new SplittableRandom(i);
            return Tuple2.of(random.nextInt(PROBE_EVERY) == 0 ? random.nextLong(PROBE_KEYS) : random.nextLong(PROBE_KEYS, keys), true);
        }, Long.MAX_VALUE, RateLimiterStrategy.perSecond(RATE), UPDATE);
        KeyedStream<Tuple2<Long, Boolean>, Long> byKey = env.fromSource(load, WatermarkStrategy.noWatermarks(), "steady").uid("steady")
                .union(fill).keyBy(update -> update.f0, Types.LONG);
        boolean forSt = settings.getString("state.backend.type", "").equals("forst");
        (forSt ? byKey.enableAsyncState().process(new KeepAsync(probePort)) : byKey.process(new KeepSync(probePort))).uid("keep")
                .sinkTo(FileSink.forRowFormat(new Path(output), new SimpleStringEncoder<String>())
                        .withBucketAssigner(new BasePathBucketAssigner<>())
                        .withRollingPolicy(OnCheckpointRollingPolicy.build()).build()).uid("out");
        return env.executeAsync("steady");
    }

    /** A value is a count, and then random bytes. */
    abstract static class Keep extends KeyedProcessFunction<Long, Tuple2<Long, Boolean>, String> {
        final int probePort;
        transient DatagramSocket probes;

        Keep(int probePort) {
            this.probePort = probePort;
        }

        @Override
        public void open(OpenContext context) throws IOException {
            probes = new DatagramSocket();
        }

        @Override
        public void close() {
            probes.close();
        }

        /** Returns the value that follows a key's old one, which may be null, and reports a probe key. */
        byte[] next(long key, byte[] old, Collector<String> out) throws IOException {
            long count = 1 + (old == null ? 0 : ByteBuffer.wrap(old).getLong());
            byte[] value = new byte[Long.BYTES + VALUE_BYTES];
            new SplittableRandom(key << 20 ^ count).nextBytes(value);
            ByteBuffer.wrap(value).putLong(count);
            if (key < PROBE_KEYS) {
                probes.send(new DatagramPacket(new byte[] {(byte) key}, 1, InetAddress.getLoopbackAddress(), probePort));
                out.collect("{\"Key\":" + key + ",\"Count\":" + count + "}");
            }
            return value;
        }
    }

    static final class KeepSync extends Keep {
        transient ValueState<byte[]> values;

        KeepSync(int probePort) {
            super(probePort);
        }

        @Override
        public void open(OpenContext context) throws IOException {
            super.open(context);
            values = getRuntimeContext().getState(new ValueStateDescriptor<>("values", VALUE));
        }

        @Override
        public void processElement(Tuple2<Long, Boolean> update, Context context, Collector<String> out) throws IOException {
            values.update(next(update.f0, update.f1 ? values.value() : null, out));
        }
    }

    /** ForSt keeps its files in the checkpoints' storage only for a job that uses the asynchronous API. */
    static final class KeepAsync extends Keep {
        transient org.apache.flink.api.common.state.v2.ValueState<byte[]> values;

        KeepAsync(int probePort) {
            super(probePort);
        }

        @Override
        public void open(OpenContext context) throws IOException {
            super.open(context);
            values = getRuntimeContext().getState(new org.apache.flink.api.common.state.v2.ValueStateDescriptor<>("values", VALUE));
        }

        @Override
        public void processElement(Tuple2<Long, Boolean> update, Context context, Collector<String> out) throws IOException {
            long key = update.f0;
            if (update.f1) {
                values.asyncValue().thenAccept(old -> values.asyncUpdate(next(key, old, out)));
            } else {
                values.asyncUpdate(next(key, null, out));
            }
        }
    }
}
