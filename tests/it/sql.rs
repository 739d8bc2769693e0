//! The tables against their schema files, and the views against hand-made results.

use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::json;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use sweeplake::lake::Job;
use sweeplake::query::cookbook::{RECIPES, Recipe};
use sweeplake::table::{Table, assemble};
use sweeplake::{Error, Lake, Query, Session};

use crate::support::{Bench, data, vcf};

#[test]
fn every_table_has_the_columns_of_its_schema_file() {
    let (bench, session) = (Bench::small(), Session::new().unwrap());
    bench.sh("scan");
    let query = Query::new(&session, &Lake::open(bench.path("lake")).unwrap()).unwrap();
    for table in Table::ALL {
        let (rows, schema) = (query.collect(&format!("SELECT * FROM {}", table.name())).unwrap(), table.schema());
        assert_eq!(rows.num_columns(), schema.fields().len(), "{table:?}");
        for ((found, column), documented) in rows.schema().fields().iter().zip(rows.columns()).zip(schema.fields()) {
            let kind = if *found.data_type() == DataType::Utf8View { &DataType::Utf8 } else { found.data_type() };
            assert_eq!((found.name(), kind), (documented.name(), documented.data_type()), "{table:?}");
            assert!(documented.is_nullable() || column.null_count() == 0, "{table:?}.{}", found.name());
        }
    }
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/schemas")).unwrap();
    assert_eq!(
        files.filter(|file| file.as_ref().unwrap().path().extension().unwrap() == "tsv").count(),
        Table::ALL.len()
    );
}

/// A lake of populations x and y. Besides SQL it takes `STORE table query`, which publishes the query's rows as a
/// result, with null or a filler in the columns that it omits; and `RECIPE name parameter=value…`.
struct Database {
    session: Session,
    lake: Lake,
    _bench: Bench,
}

impl Database {
    fn new() -> Self {
        let bench = Bench::new();
        bench.write("in.vcf", vcf("a b", &["1 1 . A T,C . . . GT 0/1 2/2"]));
        bench.write("map", "a x\nb y");
        bench.sh("import in.vcf --popmap map");
        Self { session: Session::new().unwrap(), lake: Lake::open(bench.path("lake")).unwrap(), _bench: bench }
    }

    fn store(&mut self, name: &str, sql: &str) -> Result<(), Error> {
        let table = *Table::ALL.iter().find(|table| table.name() == name).unwrap();
        let rows = Query::new(&self.session, &self.lake)?.collect(sql)?;
        let (schema, zeros) = (table.without(&["run"]), sweeplake::table::integers(vec![0; rows.num_rows()]));
        let column = |field: &arrow::datatypes::FieldRef| match rows.column_by_name(field.name()) {
            None if field.is_nullable() => arrow::array::new_null_array(field.data_type(), rows.num_rows()),
            given => arrow::compute::cast(given.unwrap_or(&zeros), field.data_type()).unwrap(),
        };
        let columns: Vec<_> = schema.fields().iter().map(|field| (field.name().as_str(), column(field))).collect();
        let job = Job {
            analysis: table.name(),
            run: "default".into(),
            population: None,
            parameters: json!({}),
            seed: 0,
            needs: Vec::new(),
        };
        let mut output = self.lake.begin(job)?;
        output.table(table, &assemble(schema.clone(), &rows, &columns)?)?;
        output.publish(&mut self.lake, json!({})).map(drop)
    }
}

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        if let Some((table, sql)) = sql.strip_prefix("STORE ").and_then(|rest| rest.split_once(char::is_whitespace)) {
            return self.store(table, sql).map(|()| DBOutput::StatementComplete(0));
        }
        if let Some(mut words) = sql.strip_prefix("RECIPE ").map(|rest| rest.split(' ')) {
            let recipe = Recipe::named(words.next().unwrap())?;
            let settings: Vec<_> = words
                .filter_map(|word| word.split_once('='))
                .map(|(name, value)| (name.into(), value.into()))
                .collect();
            return self.run(&recipe.sql(&self.lake.manifest().cohort, &settings)?);
        }
        let (batch, options) =
            (Query::new(&self.session, &self.lake)?.collect(sql)?, FormatOptions::new().with_null("NULL"));
        let cell = |column, row| ArrayFormatter::try_new(column, &options).unwrap().value(row).to_string();
        let rows =
            (0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect()).collect();
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; batch.num_columns()], rows })
    }
}

#[test]
fn views_give_the_answers_in_the_slt_files() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/slt")).unwrap() {
        Runner::new(|| async { Ok(Database::new()) })
            .run_file(file.unwrap().path())
            .unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[test]
fn every_named_query_is_listed_and_tested() {
    let (listed, tested) = (Bench::new().sh("sql --list").0, include_str!("../slt/cookbook.slt"));
    assert_eq!(std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/sql/cookbook")).unwrap().count(), RECIPES.len());
    for recipe in RECIPES {
        assert!(
            listed.contains(recipe.summary()) && tested.contains(&format!("RECIPE {}", recipe.name)),
            "{}",
            recipe.name
        );
    }
}

#[test]
fn own_tables_and_other_lakes_join_the_lake() {
    let bench = Bench::small();
    bench.sh("fst");
    bench.run(&[
        "scan",
        &data("fst/small.vcf.gz"),
        "--popmap",
        &data("fst/small.popmap.tsv"),
        "--only",
        "fst",
        "--populations",
        "pop1,pop2",
        "--lake",
        "b [1]",
    ]);
    let query = |options: &[&str], sql: &str| bench.run(&[&["sql", "--format", "csv", sql], options].concat()).0;
    for table in [
        "population,Height,code\npop1,1.5,007\npop2,NA,8\n",
        "\u{feff}Sites, by height;;\r\n\r\nPopulation;HEIGHT;code\r\npop1;1,5;007\r\npop2;;8\r\n",
    ] {
        bench.write("own.csv", table);
        let joined = query(
            &["--table", "own=own.csv"],
            "SELECT population, height * 2 AS twice, code FROM own JOIN populations USING (population) ORDER BY 1",
        );
        assert_eq!(joined, "population,twice,code\npop1,3.0,007\npop2,,8\n");
    }
    bench.run(&["sql", "SELECT * FROM fst_pairs", "-o", "a [1].parquet"]);
    assert_eq!(
        query(&["--table", "saved=a [1].parquet"], "SELECT count(*) AS n FROM saved JOIN fst_pairs USING (fst)"),
        "n\n6\n"
    );
    let both = "SELECT (SELECT count(*) FROM b.fst_pairs) AS pairs, count(*) > 0 AS differ \
                FROM evidence AS a JOIN b.evidence AS o USING (population, chrom, bin) WHERE a.max_fst <> o.max_fst";
    assert_eq!(query(&["--attach", "b=b [1]"], both), "pairs,differ\n1,true\n");
    bench.refuses("sql --table fst=own.csv SELECT(1)", "already a table");
    bench.write("wide.csv", "a,b\n1,2\n3,4\n5,6,7\n");
    bench.refuses("sql --table t=wide.csv SELECT(1)", "wide.csv:4");
}

#[test]
fn filters_read_only_the_row_groups_that_they_need_and_big_queries_spill() {
    let bench = Bench::new();
    let calls = ["0|0 0|1 1|1 0|1", "0|1 1|1 0|0 0|0", "1|0 0|0 0|0 1|0"];
    let records: Vec<String> = (0..300_000usize)
        .map(|i| {
            format!(
                "{} {} . A T . . . GT {}",
                1 + i / 150_000,
                1 + 40 * (i % 150_000) + i * i % 37,
                calls[i * i % 7 % 3]
            )
        })
        .collect();
    bench.write("in.vcf", vcf("a b c d", &records.iter().map(String::as_str).collect::<Vec<_>>()));
    bench.write("map", "a x\nb x\nc y\nd y");
    bench.sh("scan in.vcf --popmap map --only fst");
    bench.sh("tsel --features diversity");
    // The plan reports `row_groups_pruned_statistics=5 total → 1 matched`, and likewise for whole files.
    let kept = |sql: &str, metric: &str| {
        let plan = bench.run(&["sql", "--threads", "1", "--format", "json", &format!("EXPLAIN ANALYZE {sql}")]).0;
        let counts = plan.split(&format!("{metric}_pruned_statistics=")).nth(1).unwrap();
        counts.split(' ').take(4).filter_map(|word| word.parse().ok()).collect::<Vec<usize>>()
    };
    for table in ["fst", "variants", "allele_counts"] {
        let region = format!("SELECT count(*) FROM {table} WHERE chrom = '2' AND pos BETWEEN 3000000 AND 3001000");
        let groups = kept(&region, "row_groups");
        assert!(groups[0] >= 4 && groups[1] <= 2, "{table}: {groups:?}");
    }
    assert_eq!(bench.number("SELECT count(*) FROM fst WHERE chrom = '2' AND pos BETWEEN 3000001 AND 3001000"), 25.0);
    let by_population = "SELECT sum(pi) FROM diversity WHERE population = 'y'";
    assert!(
        kept(by_population, "row_groups")[1] == 1
            && bench.number("SELECT count(DISTINCT population) FROM diversity") == 2.0
    );

    let sorted = "SELECT * FROM fst ORDER BY p_rank, site DESC";
    let limited = |sql: &str| bench.run(&["sql", "--memory-limit", "24M", "--threads", "2", "--format", "tsv", sql]).0;
    assert!(limited(sorted) == bench.run(&["sql", "--format", "tsv", sorted]).0);
    assert!(
        limited(&format!("EXPLAIN ANALYZE {sorted}"))
            .split("spill_count=")
            .skip(1)
            .any(|count| !count.starts_with('0'))
    );
    for view in ["candidates", "evidence ORDER BY population, chrom, bin"] {
        let sql = format!("SELECT * FROM {view}");
        assert!(limited(&sql) == bench.run(&["sql", "--format", "tsv", &sql]).0, "{view}");
    }
}

#[test]
fn grouping_by_segment_gives_what_hashing_does_in_any_order_of_rows() {
    let bench = Bench::small();
    // Runs of one chromosome fill whole batches, and the rest are shuffled, with names whose letters repeat.
    let row = |i: usize| match i {
        ..30_000 => format!("x,chr{},{},{}\n", i / 20_000, i / 37, i * i % 101),
        _ => format!("{},{},{},{}\n", ["x", "xx", ""][i * i % 7 % 3], ["a", "aa"][i / 5 % 2], i * i % 11, i % 13),
    };
    bench.write("own.csv", format!("population,chrom,bin,x\n{}", (0..50_000).map(row).collect::<String>()));
    let grouped = |key: &str| {
        format!(
            "SELECT population, chrom, {key}, count(*) AS n, max(x) AS top, avg(x) AS mean FROM own GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"
        )
    };
    let run = |sql: String| bench.run(&["sql", "--threads", "2", "--table", "own=own.csv", "--format", "csv", &sql]).0;
    let [quick, plain] = ["bin", "bin / 2 + (bin + 1) / 2 AS bin"].map(grouped);
    assert!(run(format!("EXPLAIN {quick}")).contains("SegmentRunsExec"));
    assert!(!run(format!("EXPLAIN {plain}")).contains("SegmentRunsExec"));
    assert_eq!(run(quick), run(plain));
}
