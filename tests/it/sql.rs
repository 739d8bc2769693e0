//! The tables against their schema files, and the views against hand-made results.

use arrow::datatypes::DataType;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use serde_json::json;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};
use sweeplake::lake::Job;
use sweeplake::table::{Table, assemble};
use sweeplake::{Error, Lake, Query, Session};

use crate::support::{Bench, vcf};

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
/// result, with null or a filler in the columns that it omits.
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
