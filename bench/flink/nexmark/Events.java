import java.nio.charset.StandardCharsets;
import org.apache.flink.core.memory.MemorySegment;
import org.apache.flink.core.memory.MemorySegmentFactory;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.data.binary.BinaryStringData;

/**
 * The twin of the Go package bench/nexmark/events, which explains the figures. It makes the same draws in the same order.
 * Text is made in Flink's own binary form, and is never copied.
 */
final class Events {
    private static final long START = 1_735_689_598_000L;
    private static final int FIRST_ID = 1000, LETTERS = 128 << 10, HOT_CHANNELS = 4, CHANNELS = 10_000, PRICE_STEPS = 1024;
    private static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"};
    private static final String[] CITIES =
            {"Tucson", "Sacramento", "San Diego", "Nampa", "Eugene", "Salem", "Spokane", "Tacoma", "Olympia", "Laramie"};

    private final MemorySegment[] letters;
    private final String[] channels = new String[HOT_CHANNELS + CHANNELS], urls = new String[HOT_CHANNELS + CHANNELS];
    private final StringData[] channelData, urlData, stateData = binary(STATES), cityData = binary(CITIES);
    private final long[] prices = new long[PRICE_STEPS + 1];
    private long dice;

    Events() {
        byte[] text = new byte[LETTERS];
        for (int i = 0; i < LETTERS; i++) text[i] = (byte) ('a' + roll(26));
        letters = new MemorySegment[] {MemorySegmentFactory.wrap(text)};
        String[] hot = {"Google", "Facebook", "Baidu", "Apple"};
        for (int i = 0; i < channels.length; i++) {
            channels[i] = i < HOT_CHANNELS ? hot[i] : "channel-" + (i - HOT_CHANNELS);
            urls[i] = "https://www.example.com/" + text(3, 2) + "/" + text(3, 2) + "/" + text(3, 2) + "/item.htm?query=1";
            if (i >= HOT_CHANNELS && roll(10) > 0) urls[i] += "&channel_id=" + roll(1L << 31);
        }
        channelData = binary(channels);
        urlData = binary(urls);
        double price = 100;
        for (int i = 0; i < prices.length; i++) {
            prices[i] = (long) price;
            price *= 1.013583133;
        }
    }

    /** Each string has both its forms, so that Flink converts none of them while it runs. */
    private static StringData[] binary(String[] strings) {
        StringData[] all = new StringData[strings.length];
        for (int i = 0; i < all.length; i++) {
            byte[] bytes = strings[i].getBytes(StandardCharsets.UTF_8);
            all[i] = new BinaryStringData(new MemorySegment[] {MemorySegmentFactory.wrap(bytes)}, 0, bytes.length, strings[i]);
        }
        return all;
    }

    RowData at(long i) {
        long z = (i + 1) * 0x9E3779B97F4A7C15L;
        dice = (z ^ (z >>> 30)) * 0xBF58476D1CE4E5B9L;
        long round = i / 50, place = i % 50, time = START + i / 100;
        if (place == 0) return GenericRowData.of(0, person(round, time), null, null);
        if (place <= 3) return GenericRowData.of(1, null, auction(round, 3 * round + place - 1, time), null);
        return GenericRowData.of(2, null, null, bid(round, time));
    }

    private RowData person(long round, long time) {
        return GenericRowData.of(FIRST_ID + round, text(8, 7), text(11, 5), text(19, 1), cityData[(int) roll(CITIES.length)],
                stateData[(int) roll(STATES.length)], TimestampData.fromEpochMillis(time), text(112, 56));
    }

    private RowData auction(long round, long number, long time) {
        StringData item = text(3, 17), description = text(3, 97);
        long initialBid = price(), reserve = initialBid + price(), expires = time + 1 + roll(32);
        return GenericRowData.of(FIRST_ID + number, item, description, initialBid, reserve, TimestampData.fromEpochMillis(time),
                TimestampData.fromEpochMillis(expires), someone(round, 0), 10 + roll(5), text(312, 156));
    }

    private RowData bid(long round, long time) {
        long newest = 3 * round + 2, oldest = Math.max(newest - 100, 0);
        long auction = oldest + roll(newest - oldest + 11);
        if (roll(2) > 0) auction = newest / 100 * 100;
        long bidder = someone(round, 1), price = price();
        int channel = (int) roll(2 * CHANNELS);
        channel = channel < CHANNELS ? HOT_CHANNELS + channel : channel % HOT_CHANNELS;
        return GenericRowData.of(FIRST_ID + auction, bidder, price, channelData[channel], urlData[channel],
                TimestampData.fromEpochMillis(time), text(54, 28));
    }

    private long someone(long round, long hot) {
        long active = Math.min(round + 1, 1000), person = round + 1 - active + roll(active + 10);
        if (roll(4) > 0) person = round / 100 * 100 + hot;
        return FIRST_ID + person;
    }

    private long price() {
        int step = (int) roll(PRICE_STEPS);
        return prices[step] + roll(prices[step + 1] - prices[step]);
    }

    private StringData text(int shortest, int lengths) {
        int length = shortest + (int) roll(lengths);
        return BinaryStringData.fromAddress(letters, (int) roll(LETTERS - length), length);
    }

    private long roll(long n) {
        dice = dice * 6364136223846793005L + 1442695040888963407L;
        return (dice >>> 32) * n >>> 32;
    }
}
