import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.table.api.DataTypes;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.Table;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.catalog.Column;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Plans and submits a query for each line of its input, "QUERY EVENTS FOLDER", and prints the job's id.
 * It stays up between queries, so the planner is loaded once. Arguments: queries.sql --configDir FOLDER.
 */
public final class Driver {
    public static void main(String[] args) throws Exception {
        String script = Files.readString(Path.of(args[0]));
        Configuration config = GlobalConfiguration.loadConfiguration(args[2]);
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            String[] request = line.split(" ", 3);
            TableResult job = submit(TableEnvironment.create(config), script, request[0], request[1], request[2]);
            System.out.println(job.getJobClient().orElseThrow().getJobID());
        }
    }

    static TableResult submit(TableEnvironment env, String script, String query, String events, String folder) {
        Matcher section = Pattern.compile("-- " + query + "\n(?:-- with ([^\n]*)\n)?([^;]*);").matcher(script);
        if (!section.find()) throw new IllegalArgumentException("queries.sql has no " + query);
        String options = section.group(1), statement = section.group(2);

        env.createTemporarySystemFunction("occurrences", Occurrences.class);
        String tables = script.substring(0, script.indexOf("-- q0")).strip()
                .replace("$EVENTS", events).replace("$FOLDER", folder).replace("$LINGER", String.valueOf(query.equals("q12")));
        for (String definition : tables.split(";")) env.executeSql(definition);
        if (statement.startsWith("INSERT")) return env.executeSql(statement);

        Table rows = env.sqlQuery(statement);
        TableDescriptor.Builder sink = TableDescriptor.forConnector("nexmark").schema(plainSchema(rows)).option("folder", folder);
        if (options != null) {
            for (String option : options.split(" ")) sink.option(option.split("=")[0], option.split("=")[1]);
        }
        return rows.executeInsert(sink.build());
    }

    /** Returns the columns as Nexmark declares its sinks', with no constraint that Flink would spend time to enforce. */
    static Schema plainSchema(Table rows) {
        Schema.Builder schema = Schema.newBuilder();
        for (Column column : rows.getResolvedSchema().getColumns()) {
            schema.column(column.getName(), switch (column.getDataType().getLogicalType().getTypeRoot()) {
                case CHAR, VARCHAR -> DataTypes.STRING();
                case TIMESTAMP_WITHOUT_TIME_ZONE -> DataTypes.TIMESTAMP(3);
                default -> column.getDataType().nullable();
            });
        }
        return schema.build();
    }

    /** The user-defined function of q14. */
    public static final class Occurrences extends ScalarFunction {
        public long eval(String text, String letter) {
            char wanted = letter.charAt(0);
            long count = 0;
            for (byte b : text.getBytes(StandardCharsets.UTF_8)) {
                if (b == wanted) count++;
            }
            return count;
        }
    }
}
