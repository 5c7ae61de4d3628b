-- Nexmark's queries for Flink, written from the definitions at github.com/nexmark/nexmark.
-- Driver.java runs the tables and views, and then one query, with its rows going to a Checksum.
-- The "with" line of a query gives that sink's options.

CREATE TABLE events (
  kind INT,
  person ROW<id BIGINT, name STRING, email STRING, card STRING, city STRING, state STRING, ts TIMESTAMP(3), extra STRING>,
  auction ROW<id BIGINT, item STRING, description STRING, initial_bid BIGINT, reserve BIGINT, ts TIMESTAMP(3),
    expires TIMESTAMP(3), seller BIGINT, category BIGINT, extra STRING>,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, channel STRING, url STRING, ts TIMESTAMP(3), extra STRING>,
  ts AS CASE kind WHEN 0 THEN person.ts WHEN 1 THEN auction.ts ELSE bid.ts END,
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH ('connector' = 'nexmark', 'events' = '$EVENTS', 'linger' = '$LINGER', 'folder' = '$FOLDER');

CREATE TABLE labels (id BIGINT, label STRING) WITH ('connector' = 'nexmark');

CREATE TABLE bid_log (auction BIGINT, bidder BIGINT, price BIGINT, ts TIMESTAMP(3), extra STRING, dt STRING, hm STRING)
PARTITIONED BY (dt, hm) WITH (
  'connector' = 'filesystem', 'path' = 'file://$FOLDER', 'format' = 'csv',
  'partition.time-extractor.timestamp-pattern' = '$dt $hm:00',
  'sink.partition-commit.trigger' = 'partition-time', 'sink.partition-commit.delay' = '1 min',
  'sink.partition-commit.policy.kind' = 'success-file',
  'sink.rolling-policy.rollover-interval' = '1 min', 'sink.rolling-policy.check-interval' = '1 min'
);

CREATE VIEW people AS
SELECT person.id, person.name, person.email, person.card, person.city, person.state, ts, person.extra FROM events WHERE kind = 0;

CREATE VIEW auctions AS
SELECT auction.id, auction.item, auction.description, auction.initial_bid, auction.reserve, ts, auction.expires,
  auction.seller, auction.category, auction.extra
FROM events WHERE kind = 1;

CREATE VIEW bids AS
SELECT bid.auction, bid.bidder, bid.price, bid.channel, bid.url, ts, bid.extra FROM events WHERE kind = 2;

CREATE VIEW arriving_bids AS SELECT *, PROCTIME() AS arrived FROM bids;

-- q0
SELECT auction, bidder, price, ts, extra FROM bids;

-- q1
SELECT auction, bidder, price * 0.908 AS euros, ts, extra FROM bids;

-- q2
SELECT auction, price FROM bids WHERE MOD(auction, 123) = 0;

-- q3
SELECT p.name, p.city, p.state, a.id
FROM auctions a JOIN people p ON a.seller = p.id
WHERE a.category = 10 AND p.state IN ('OR', 'ID', 'CA');

-- q4
-- with key=category
SELECT category, AVG(highest) AS average
FROM (
  SELECT a.category, MAX(b.price) AS highest
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires
  GROUP BY a.id, a.category)
GROUP BY category;

-- q5
WITH counts AS (
  SELECT auction, COUNT(*) AS total, window_start AS opened, window_end AS closed
  FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end)
SELECT c.auction, c.total
FROM counts c JOIN (SELECT MAX(total) AS most, opened, closed FROM counts GROUP BY opened, closed) m
ON c.opened = m.opened AND c.closed = m.closed AND c.total >= m.most;

-- q7
SELECT b.auction, b.bidder, b.price, b.ts, b.extra
FROM bids b JOIN (
  SELECT MAX(price) AS highest, window_end AS closed
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY window_start, window_end) w
ON b.price = w.highest AND b.ts BETWEEN w.closed - INTERVAL '10' SECOND AND w.closed;

-- q8
SELECT p.id, p.name, p.opened
FROM (
  SELECT id, name, window_start AS opened, window_end AS closed
  FROM TABLE(TUMBLE(TABLE people, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY id, name, window_start, window_end) p
JOIN (
  SELECT seller, window_start AS opened, window_end AS closed
  FROM TABLE(TUMBLE(TABLE auctions, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end) a
ON p.id = a.seller AND p.opened = a.opened AND p.closed = a.closed;

-- q9
-- with key=id tied=bidder,bid_extra
SELECT id, item, description, initial_bid, reserve, ts, expires, seller, category, extra, auction, bidder, price, bid_ts, bid_extra
FROM (
  SELECT a.*, b.auction, b.bidder, b.price, b.ts AS bid_ts, b.extra AS bid_extra,
    ROW_NUMBER() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.ts) AS place
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.expires)
WHERE place <= 1;

-- q10
INSERT INTO bid_log
SELECT auction, bidder, price, ts, extra, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH:mm') FROM bids;

-- q11
SELECT bidder, COUNT(*) AS total, SESSION_START(ts, INTERVAL '10' SECOND) AS opened, SESSION_END(ts, INTERVAL '10' SECOND) AS closed
FROM bids GROUP BY bidder, SESSION(ts, INTERVAL '10' SECOND);

-- q12
-- with weight=total tied=total,window_start,window_end
SELECT bidder, COUNT(*) AS total, window_start, window_end
FROM TABLE(TUMBLE(TABLE arriving_bids, DESCRIPTOR(arrived), INTERVAL '10' SECOND))
GROUP BY bidder, window_start, window_end;

-- q13
SELECT b.auction, b.bidder, b.price, b.ts, l.label
FROM arriving_bids b JOIN labels FOR SYSTEM_TIME AS OF b.arrived l ON MOD(b.auction, 10000) = l.id;

-- q14
SELECT auction, bidder, price * 0.908 AS euros,
  CASE
    WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime'
    WHEN HOUR(ts) <= 6 OR HOUR(ts) >= 20 THEN 'nightTime'
    ELSE 'otherTime'
  END AS time_of_day,
  ts, extra, occurrences(extra, 'c') AS cs
FROM bids WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000;

-- q15
-- with key=dt
SELECT DATE_FORMAT(ts, 'yyyy-MM-dd') AS dt,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bids GROUP BY DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q16
-- with key=channel,dt
SELECT channel, DATE_FORMAT(ts, 'yyyy-MM-dd') AS dt, MAX(DATE_FORMAT(ts, 'HH:mm')) AS hm,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  COUNT(DISTINCT bidder) AS bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bidders,
  COUNT(DISTINCT bidder) FILTER (WHERE price >= 1000000) AS high_bidders,
  COUNT(DISTINCT auction) AS auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_auctions,
  COUNT(DISTINCT auction) FILTER (WHERE price >= 1000000) AS high_auctions
FROM bids GROUP BY channel, DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q17
-- with key=auction,dt
SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd') AS dt,
  COUNT(*) AS bids,
  COUNT(*) FILTER (WHERE price < 10000) AS low_bids,
  COUNT(*) FILTER (WHERE price >= 10000 AND price < 1000000) AS middle_bids,
  COUNT(*) FILTER (WHERE price >= 1000000) AS high_bids,
  MIN(price) AS lowest, MAX(price) AS highest, AVG(price) AS average, SUM(price) AS total
FROM bids GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd');

-- q18
-- with key=auction,bidder tied=price,channel,url,extra
SELECT auction, bidder, price, channel, url, ts, extra
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY bidder, auction ORDER BY ts DESC) AS place FROM bids)
WHERE place <= 1;

-- q19
-- with key=auction,place tied=bidder,channel,url,ts,extra
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bids)
WHERE place <= 10;

-- q20
SELECT b.auction, b.bidder, b.price, b.channel, b.url, b.ts AS bid_ts, b.extra AS bid_extra,
  a.item, a.description, a.initial_bid, a.reserve, a.ts, a.expires, a.seller, a.category, a.extra
FROM bids b JOIN auctions a ON b.auction = a.id
WHERE a.category = 10;

-- q21
SELECT auction, bidder, price, channel,
  CASE LOWER(channel)
    WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
    ELSE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2)
  END AS channel_id
FROM bids
WHERE REGEXP_EXTRACT(url, '(&|^)channel_id=([^&]*)', 2) IS NOT NULL OR LOWER(channel) IN ('apple', 'google', 'facebook', 'baidu');

-- q22
SELECT auction, bidder, price, channel,
  SPLIT_INDEX(url, '/', 3) AS dir1, SPLIT_INDEX(url, '/', 4) AS dir2, SPLIT_INDEX(url, '/', 5) AS dir3
FROM bids;
