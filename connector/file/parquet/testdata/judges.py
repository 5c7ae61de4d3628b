"""pyarrow and DuckDB read and write the rows that judges_test.go computes too.

    judges.py check FILE...   fails unless both read each file as those rows
    judges.py write FOLDER    has both write the rows in many ways
    judges.py check-lists FILE   fails unless pyarrow reads the lists of old layouts as the test does
"""
import datetime as dt
import sys
import uuid
from decimal import Decimal, getcontext

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

getcontext().prec = 50
ROWS = 3000
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)


def row(i):
    return {
        "id": i - 5,
        "small": i % 256 - 128,
        "unsigned": 2**64 - 1 - i,
        "flag": i % 3 == 0,
        "ratio": i / 8,
        "single": i / 4,
        "name": None if i % 7 == 0 else "é" * (i % 50),
        "unique": f"{i:060d}",
        "raw": bytes([255, i % 256]),
        "at": EPOCH + dt.timedelta(microseconds=(i - 1000) * 123_456_789_012),
        "day": dt.date(1969, 12, 1) + dt.timedelta(days=i),
        "price": Decimal(i * 101 - 5000).scaleb(-2),
        "wide": Decimal((i - 1500) * (10**30 + 1)).scaleb(-9),
        "key": uuid.UUID(int=2**127 + i),
        "tags": None if i % 5 == 0 else [None if j == 1 else j for j in range(i % 4)],
        "counts": {} if i % 2 else {f"k{i % 3}": i},
        "items": [{"sku": f"s{j}", "sizes": list(range(j))} for j in range(i % 3)],
        "place": None if i % 4 == 0 else {"city": f"c{i % 9}", "zip": None if i % 3 == 0 else i},
    }


SCHEMA = pa.schema({
    "id": pa.int64(), "small": pa.int8(), "unsigned": pa.uint64(), "flag": pa.bool_(), "ratio": pa.float64(), "single": pa.float32(),
    "name": pa.string(), "unique": pa.string(), "raw": pa.binary(), "at": pa.timestamp("us", "UTC"), "day": pa.date32(),
    "price": pa.decimal128(9, 2), "wide": pa.decimal128(38, 9), "key": pa.uuid(),
    "tags": pa.list_(pa.int32()), "counts": pa.map_(pa.string(), pa.int64()),
    "items": pa.list_(pa.struct({"sku": pa.string(), "sizes": pa.list_(pa.int64())})),
    "place": pa.struct({"city": pa.string(), "zip": pa.int64()}),
})
WANT = [row(i) for i in range(ROWS)]


def check(path):
    result = duckdb.execute("FROM read_parquet(?)", [path])
    names = [column[0] for column in result.description]
    table = pq.read_table(path, page_checksum_verification=True)
    readings = {"DuckDB": [dict(zip(names, cells)) for cells in result.fetchall()], "pyarrow": table.to_pylist(maps_as_pydicts="strict")}
    for judge, rows in readings.items():
        for got, want in zip(rows, WANT, strict=True):
            assert got == want, f"{judge} reads {got} from {path}, and should read {want}"
    # A reader passes over row groups by their statistics, so those must be right too.
    for column in ["id", "small", "unsigned", "ratio", "name", "unique", "at", "day", "price", "wide"]:
        values = [r[column] for r in WANT if r[column] is not None]
        for value in min(values), max(values):
            count = duckdb.execute(f'SELECT count(*) FROM read_parquet(?) WHERE "{column}" = ?', [path, value]).fetchone()[0]
            found = pq.read_table(path, columns=[column], filters=pc.field(column) == pa.scalar(value, table.schema.field(column).type))
            assert count == len(found) == values.count(value), f"a search of {path} for {column} = {value} finds {count} and {len(found)}"


def write(folder):
    table = pa.Table.from_pylist([{**r, "key": r["key"].bytes} for r in WANT], SCHEMA)
    encodings = {
        "id": "DELTA_BINARY_PACKED", "at": "DELTA_BINARY_PACKED", "name": "DELTA_LENGTH_BYTE_ARRAY", "unique": "DELTA_BYTE_ARRAY",
        "ratio": "BYTE_STREAM_SPLIT", "single": "BYTE_STREAM_SPLIT", "day": "BYTE_STREAM_SPLIT", "wide": "BYTE_STREAM_SPLIT", "flag": "RLE",
    }
    ways = {codec: {"compression": codec} for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]} | {
        "pages-v2": {"data_page_version": "2.0", "compression": "zstd", "write_page_checksum": True, "write_page_index": True},
        "plain": {"use_dictionary": False},
        "full-dictionary": {"dictionary_pagesize_limit": 500},
        "delta": {"use_dictionary": False, "column_encoding": encodings},
        "delta-v2": {"use_dictionary": False, "column_encoding": encodings, "data_page_version": "2.0"},
        "int96": {"use_deprecated_int96_timestamps": True},
        "format-1": {"version": "1.0", "use_compliant_nested_type": False},
        "small-decimals": {"store_decimal_as_integer": True},
    }
    for name, options in ways.items():
        pq.write_table(table, f"{folder}/pyarrow-{name}", row_group_size=1100, data_page_size=2000, write_batch_size=100, **options)
    for codec in ["uncompressed", "snappy", "gzip", "zstd", "brotli", "lz4_raw"]:
        for version in ["V1", "V2"]:
            duckdb.execute(f"COPY (FROM read_parquet('{folder}/pyarrow-none')) TO '{folder}/duckdb-{codec}-{version}' "
                           f"(FORMAT parquet, COMPRESSION {codec}, PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048)")
    pq.write_table(table.slice(0, 0), f"{folder}/.empty")
    pq.write_table(pa.table({
        "nothing": pa.nulls(1), "clock": pa.array([dt.time(1, 2, 3)], pa.time32("ms")), "local": pa.array([1], pa.timestamp("ns")),
        "kind": pa.array(["a"]).dictionary_encode(), "SHOUTED": [1],
    }), f"{folder}/.rare")


def check_lists(path):
    want = [{"bare": [1, 2], "two_level": [3], "structs": [{"n": 4}, {"n": 5}]}, {"bare": [], "two_level": [], "structs": []}]
    assert pq.read_table(path).to_pylist() == want, pq.read_table(path).to_pylist()


for argument in sys.argv[2:]:
    {"check": check, "write": write, "check-lists": check_lists}[sys.argv[1]](argument)
