//! Our pages of Parquet against the library's encoder and decoder.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BooleanArray, ListArray, PrimitiveArray, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat_batches, max, min};
use arrow::datatypes::{DataType, Field, Float64Type, Int32Type, Int64Type, UInt64Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use proptest::prelude::*;
use rand::RngExt;
use sweeplake::lake::{StoredFile, TableWriter};
use sweeplake::table::{Columns, Table};
use sweeplake_core::kernel::random::{Stream, stream};

use crate::support::seeded;

const ALL_TYPES: Table = Table::new(
    "all_types",
    "# A row.\ncolumn\ttype\tnullable\tmeaning\n\
     a\tint64\tno\t.\nb\tint64\tyes\t.\nc\tint32\tyes\t.\nd\tuint64\tyes\t.\ne\tfloat64\tyes\t.\nf\tboolean\tyes\t.\n\
     g\ttext\tno\t.\nh\ttext\tyes\t.\ni\tbinary\tyes\t.\nj\tint32[]\tno\t.\nk\tfloat64[]\tyes\t.\nl\ttext[]\tyes\t.",
);

/// With this share of nulls, and this many distinct values.
fn column(kind: &DataType, rows: usize, nulls: f64, distinct: i64, rng: &mut Stream) -> ArrayRef {
    let keys: Vec<Option<i64>> =
        (0..rows).map(|_| (!rng.random_bool(nulls)).then(|| rng.random_range(0..distinct) - 3)).collect();
    let each = || keys.iter().copied();
    let text = |key: i64| format!("{key}é").repeat(key.rem_euclid(5) as usize);
    match kind {
        DataType::Int64 => Arc::new(PrimitiveArray::<Int64Type>::from_iter(each().map(|key| Some(key? << 20)))),
        DataType::Int32 => Arc::new(PrimitiveArray::<Int32Type>::from_iter(each().map(|key| Some(key? as i32)))),
        DataType::UInt64 => Arc::new(PrimitiveArray::<UInt64Type>::from_iter(each().map(|key| Some(key? as u64)))),
        DataType::Float64 => {
            Arc::new(PrimitiveArray::<Float64Type>::from_iter(each().map(|key| Some(key? as f64 / 7.0))))
        }
        DataType::Boolean => Arc::new(BooleanArray::from_iter(each().map(|key| Some(key? % 2 == 0)))),
        DataType::Utf8 => Arc::new(StringArray::from_iter(each().map(|key| key.map(text)))),
        DataType::Binary => Arc::new(BinaryArray::from_iter(each().map(|key| key.map(text)))),
        DataType::List(item) => {
            let offsets =
                OffsetBuffer::from_lengths(each().map(|key| key.map_or(0, |key| key.rem_euclid(12) as usize)));
            let items = column(item.data_type(), offsets[rows] as usize, 0.0, distinct, rng);
            Arc::new(ListArray::new(item.clone(), offsets, items, Some(each().map(|key| key.is_some()).collect())))
        }
        other => panic!("no table has {other}"),
    }
}

#[test]
fn lists_of_counts_keep_their_bits_beside_any_other_number() {
    let table =
        Table::new("lists", "# A row.\ncolumn\ttype\tnullable\tmeaning\na\tint32[]\tno\t.\nb\tfloat64[]\tno\t.");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lists");
    for other in [0.0, 255.0, 256.0, 65_536.0, -1.0, -0.0, 0.5, 1.0 + f64::EPSILON, 1e-320, 2f64.powi(52), f64::NAN] {
        let numbers = || (0..2000).map(|at| if at == 1500 { other } else { f64::from(at % 90) });
        let items: [ArrayRef; 2] = [
            Arc::new(PrimitiveArray::<Int32Type>::from_iter_values(numbers().map(|x| x as i32))),
            Arc::new(PrimitiveArray::<Float64Type>::from_iter_values(numbers())),
        ];
        let lists = items.map(|items| -> ArrayRef {
            let item = Field::new_list_field(items.data_type().clone(), false).into();
            Arc::new(ListArray::new(item, OffsetBuffer::from_lengths([4; 500]), items, None))
        });
        let written = table.batch(lists.into()).unwrap();
        let mut writer = TableWriter::create(&path, table.schema(), None, "").unwrap();
        writer.write(&written).unwrap();
        writer.finish().unwrap();
        let mut read = StoredFile::open(&path).unwrap().read_all().unwrap();
        assert!(read.next().unwrap().unwrap().columns() == written.columns(), "{other}");
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn each_reads_what_the_other_writes(seed: u64, rows in prop::sample::select(vec![1, 9, 300, 5000, 70_000])) {
        let (rng, schema) = (&mut stream(seed, "pages", 0), ALL_TYPES.schema());
        let columns = schema.fields().iter().map(|field| {
            let nulls = if field.is_nullable() { [0.0, 0.001, 0.5, 1.0][rng.random_range(0..4)] } else { 0.0 };
            column(field.data_type(), rows, nulls, [1, 2, 250, 3000, 20_000, 1 << 30][rng.random_range(0..6)], rng)
        });
        let all = RecordBatch::try_new(schema.clone(), columns.collect()).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = ["ours", "theirs"].map(|name| folder.path().join(name));

        let mut writer = TableWriter::create(&ours, schema.clone(), None, "").unwrap();
        let mut start = 0;
        while start < rows {
            let length = rng.random_range(0..=rows.min(4000)).min(rows - start);
            writer.write(&all.slice(start, length)).unwrap();
            start += length;
        }
        writer.finish().unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(&ours).unwrap()).unwrap();
        let bounds = |name| {
            let converter = StatisticsConverter::try_new(name, &schema, reader.parquet_schema()).unwrap();
            let groups = reader.metadata().row_groups();
            let [least, most] = [converter.row_group_mins(groups), converter.row_group_maxes(groups)].map(Result::unwrap);
            RecordBatch::try_from_iter([("least", least), ("most", most)]).unwrap()
        };
        let (floats, stated) = (all.floats("e").unwrap(), bounds("e"));
        prop_assert_eq!((min(stated.floats("least").unwrap()), max(stated.floats("most").unwrap())), (min(floats), max(floats)));
        prop_assert_eq!(bounds("a").integers("most").unwrap().iter().max().copied(), all.integers("a").unwrap().iter().max().copied());
        prop_assert_eq!(bounds("h").texts("least").unwrap().iter().flatten().min().map(String::from), all.texts("h").unwrap().iter().flatten().min().map(String::from));
        let read: Vec<_> = reader.build().unwrap().map(Result::unwrap).collect();
        prop_assert!(concat_batches(&schema, &read).unwrap() == all);

        let mut writer = ArrowWriter::try_new(File::create(&theirs).unwrap(), schema.clone(), None).unwrap();
        writer.write(&all).unwrap();
        writer.close().unwrap();
        let names: Vec<&str> = schema.fields().iter().map(|field| field.name().as_str()).collect();
        for (path, wanted) in [(&ours, 0..rows), (&ours, rows / 3..rows - rows / 50), (&theirs, rows / 2..rows)] {
            let read: Vec<_> = StoredFile::open(path).unwrap().read(&names, wanted.clone()).unwrap().map(Result::unwrap).collect();
            let read = concat_batches(&schema, &read).unwrap();
            for (name, column) in names.iter().zip(all.slice(wanted.start, wanted.len()).columns()) {
                prop_assert!(read.named(name).unwrap().to_data() == column.to_data(), "{name} of {path:?}");
            }
        }
    }
}
