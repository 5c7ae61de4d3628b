import static org.apache.flink.table.data.StringData.fromString;

import org.apache.flink.api.common.serialization.BulkWriter;
import org.apache.flink.formats.parquet.row.ParquetRowDataBuilder;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.table.types.logical.utils.LogicalTypeParser;
import org.apache.flink.streaming.api.datastream.DataStream;

/** Writes reports with the Parquet writer of Flink SQL, which needs neither Avro nor reflection. */
final class ParquetReports {
    private static final RowType COLUMNS = (RowType) LogicalTypeParser.parse("""
            ROW<id STRING, device STRING, millis BIGINT, site STRING, operator STRING, note STRING, path STRING, firmware STRING,
            latitude DOUBLE, longitude DOUBLE, altitude DOUBLE, temperature DOUBLE, humidity DOUBLE, pressure DOUBLE, wind DOUBLE,
            bearing DOUBLE, rain DOUBLE, voltage DOUBLE, current DOUBLE, leakage DOUBLE, vibration DOUBLE, drift DOUBLE,
            uptime BIGINT, signal BIGINT, errors BIGINT, charging BOOLEAN, calibrated BOOLEAN,
            readings BIGINT, hottest DOUBLE, hottest_site STRING>"""
            .replaceAll("STRING|BIGINT|DOUBLE|BOOLEAN", "$0 NOT NULL"), ParquetReports.class.getClassLoader());

    static DataStream<RowData> rows(DataStream<Pipelines.Report> reports) {
        return reports.map(ParquetReports::row, InternalTypeInfo.of(COLUMNS));
    }

    private static RowData row(Pipelines.Report report) {
        Pipelines.Reading r = report.reading;
        return GenericRowData.of(fromString(r.id), fromString(r.device), r.millis, fromString(r.site), fromString(r.operator),
                fromString(r.note), fromString(r.path), fromString(r.firmware), r.latitude, r.longitude, r.altitude, r.temperature,
                r.humidity, r.pressure, r.wind, r.bearing, r.rain, r.voltage, r.current, r.leakage, r.vibration, r.drift,
                r.uptime, r.signal, r.errors, r.charging, r.calibrated, report.readings, report.hottest, fromString(report.hottestSite));
    }

    /** As in Weir, pages are compressed with Snappy, and no column has a dictionary. */
    static BulkWriter.Factory<RowData> writers() {
        var settings = new org.apache.hadoop.conf.Configuration(false);
        settings.set("parquet.compression", "SNAPPY");
        settings.setBoolean("parquet.enable.dictionary", false);
        return ParquetRowDataBuilder.createWriterFactory(COLUMNS, settings, true);
    }
}
