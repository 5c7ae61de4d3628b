import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.Proxy;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.Arrays;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.Types;

/**
 * Reads orders and writes receipts by the schemas of ../avro.go, in a schema registry's wire format.
 * Like the custom coders that Avro's compiler generates, it calls the decoder and the encoder for each field in turn.
 * That is Avro's fastest path, since it resolves no schema and makes no generic record.
 */
final class AvroOrders {
    private static final int PREFIX_BYTES = 5;

    /** Returns the prefix that names the latest schema of a topic. */
    static byte[] prefix(String registry, String topic) throws IOException {
        var latest = URI.create(registry + "/subjects/" + topic + "-value/versions/latest").toURL();
        int id = Pipelines.JSON.readTree(latest.openConnection(Proxy.NO_PROXY).getInputStream()).get("id").asInt();
        return ByteBuffer.allocate(PREFIX_BYTES).put((byte) 0).putInt(id).array();
    }

    static final class Reader extends AbstractDeserializationSchema<Pipelines.Order> {
        private final byte[] prefix;
        private transient BinaryDecoder in;

        Reader(byte[] prefix) {
            super(Types.POJO(Pipelines.Order.class));
            this.prefix = prefix;
        }

        @Override
        public Pipelines.Order deserialize(byte[] message) throws IOException {
            if (!Arrays.equals(message, 0, PREFIX_BYTES, prefix, 0, PREFIX_BYTES)) throw new IOException("another schema");
            in = DecoderFactory.get().binaryDecoder(message, PREFIX_BYTES, message.length - PREFIX_BYTES, in);
            var o = new Pipelines.Order();
            o.orderId = in.readString();
            o.customerId = in.readString();
            o.placedAt = Instant.ofEpochMilli(in.readLong());
            o.currency = in.readString();
            o.address = new Pipelines.Address();
            o.address.street = in.readString();
            o.address.city = in.readString();
            o.address.zip = in.readString();
            o.address.country = in.readString();
            o.items = new Pipelines.Item[0];
            for (long count = in.readArrayStart(); count > 0; count = in.arrayNext()) {
                int first = o.items.length;
                o.items = Arrays.copyOf(o.items, first + (int) count);
                for (int i = first; i < o.items.length; i++) {
                    var item = o.items[i] = new Pipelines.Item();
                    item.sku = in.readString();
                    item.quantity = in.readInt();
                    item.cents = in.readLong();
                }
            }
            o.coupon = in.readIndex() == 0 ? null : in.readString();
            in.skipString();
            return o;
        }
    }

    static final class Writer implements SerializationSchema<Pipelines.Receipt> {
        private final byte[] prefix;
        private transient ByteArrayOutputStream bytes;
        private transient BinaryEncoder out;

        Writer(byte[] prefix) {
            this.prefix = prefix;
        }

        @Override
        public void open(InitializationContext context) {
            bytes = new ByteArrayOutputStream();
            out = EncoderFactory.get().binaryEncoder(bytes, null);
        }

        @Override
        public byte[] serialize(Pipelines.Receipt r) {
            try {
                bytes.reset();
                out.writeFixed(prefix);
                out.writeString(r.orderId);
                out.writeString(r.customerId);
                out.writeLong(r.placedAt.toEpochMilli());
                out.writeLong(r.cents);
                out.writeIndex(r.coupon == null ? 0 : 1);
                if (r.coupon != null) out.writeString(r.coupon);
                out.writeLong(r.orders);
                out.writeLong(r.spent);
                out.writeString(r.previousOrder);
                out.writeBoolean(r.moved);
                out.flush();
                return bytes.toByteArray();
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }
}
