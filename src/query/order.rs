//! The order of chromosomes in a genome, from their names.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

const ROMAN_UNITS: [&str; 10] = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"];

/// A key that sorts numbers, then Roman numerals with X among them, Y, Z, W, the mitochondrion, and last other names.
/// A leading `chr` does not count, and digits sort by value: 2 before 10, and scaffold_9 before scaffold_10.
pub fn chrom_order(chrom: &str) -> String {
    let upper = chrom.to_uppercase();
    let bare = upper.strip_prefix("CHR").unwrap_or(&upper).trim_start_matches('_');
    let units = bare.trim_start_matches('X');
    let roman =
        ROMAN_UNITS.iter().position(|numeral| *numeral == units).map(|value| 10 * (bare.len() - units.len()) + value);
    let (kind, number) = match (roman, ["Y", "Z", "W", "M", "MT"].iter().position(|name| *name == bare)) {
        (Some(value), _) => (1, value),
        (_, Some(place)) => (2, place),
        _ if bare.starts_with(|c: char| c.is_ascii_digit()) && !bare.contains('_') => (0, 0),
        _ => (3, 0),
    };
    let runs = bare.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(String::from_utf8_lossy);
    let padded: String = runs
        .map(|run| if run.starts_with(|c: char| c.is_ascii_digit()) { format!("{run:0>12}") } else { run.into() })
        .collect();
    format!("{kind}{number:03}{padded} {chrom}")
}

/// [`chrom_order`] for SQL.
pub fn chrom_order_function() -> ScalarUDF {
    let keys = |arguments: &[ColumnarValue]| {
        let names = ColumnarValue::values_to_arrays(arguments)?.swap_remove(0);
        let (mut keys, mut last) = (arrow::array::StringBuilder::new(), (None, None));
        for name in names.as_string::<i32>() {
            if name != last.0 {
                last = (name, name.map(chrom_order));
            }
            keys.append_option(last.1.as_ref());
        }
        Ok(ColumnarValue::Array(Arc::new(keys.finish())))
    };
    create_udf("chrom_order", vec![DataType::Utf8], DataType::Utf8, Volatility::Immutable, Arc::new(keys))
}
