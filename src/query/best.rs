//! The aggregate `best(value, score, pos)`: the value with the highest score, and the lowest `pos` on a tie.
//!
//! It is `first_value(value ORDER BY score DESC NULLS LAST, pos)` in 24 bytes a group. DataFusion's own takes several
//! hundred, which for the segments of a whole study is gigabytes.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, TypeSignature, Volatility,
};

use crate::table::{texts, value};

#[derive(Debug, PartialEq, Eq, Hash)]
struct Best(Signature);

/// It takes a value that is text or a whole number, and needs a `GROUP BY`. Rows with a null `pos` do not count.
pub fn best_function() -> AggregateUDF {
    let of = |value| TypeSignature::Exact(vec![value, DataType::Float64, DataType::Int64]);
    Best(Signature::one_of(vec![of(DataType::Int64), of(DataType::Utf8)], Volatility::Immutable)).into()
}

impl AggregateUDFImpl for Best {
    fn name(&self) -> &str {
        "best"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let field = |(index, input): (usize, &FieldRef)| {
            Arc::new(Field::new(format!("{}[{index}]", arguments.name), input.data_type().clone(), true))
        };
        Ok(arguments.input_fields.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("best needs a GROUP BY, and no DISTINCT")
    }

    fn groups_accumulator_supported(&self, arguments: AccumulatorArgs) -> bool {
        !arguments.is_distinct
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Leaders { is_text: *arguments.return_type() == DataType::Utf8, ..Leaders::default() }))
    }
}

/// Stands for a null value, and for the `pos` of a group with no row.
const NONE: i64 = i64::MAX;

#[derive(Default)]
struct Leaders {
    /// Each group's value, score and `pos`. Text is its index in `names`.
    leaders: Vec<(i64, f64, i64)>,
    is_text: bool,
    names: Vec<String>,
    indices: HashMap<String, i64>,
}

impl Leaders {
    fn index(&mut self, name: &str) -> i64 {
        self.indices.get(name).copied().unwrap_or_else(|| {
            self.indices.insert(name.into(), self.names.len() as i64);
            self.names.push(name.into());
            self.names.len() as i64 - 1
        })
    }
}

impl GroupsAccumulator for Leaders {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.leaders.resize(total, (NONE, f64::NEG_INFINITY, NONE));
        let (scores, positions) = (columns[1].as_primitive::<Float64Type>(), columns[2].as_primitive::<Int64Type>());
        // The row that last took the lead is kept until the group changes, so that text is looked up once a run.
        let mut taken: Vec<(usize, usize)> = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let Some(pos) =
                value(positions, row).filter(|_| filter.is_none_or(|filter| value(filter, row) == Some(true)))
            else {
                continue;
            };
            let (score, leader) = (value(scores, row).unwrap_or(f64::NEG_INFINITY), &mut self.leaders[group]);
            if score > leader.1 || (score == leader.1 && pos < leader.2) {
                (leader.1, leader.2) = (score, pos);
                taken.pop_if(|last| last.0 == group);
                taken.push((group, row));
            }
        }
        for (group, row) in taken {
            let found = match self.is_text {
                true => value(columns[0].as_string::<i32>(), row).map(|name| self.index(name)),
                false => value(columns[0].as_primitive::<Int64Type>(), row),
            };
            self.leaders[group].0 = found.unwrap_or(NONE);
        }
        Ok(())
    }

    fn merge_batch(&mut self, state: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.update_batch(state, groups, None, total)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (leaders, some) =
            (emit.take_needed(&mut self.leaders), |number: i64| Some(number).filter(|&number| number != NONE));
        let values = leaders.iter().map(|leader| some(leader.0));
        Ok(vec![
            match self.is_text {
                true => texts(values.map(|index| index.map(|index| self.names[index as usize].as_str()))),
                false => Arc::new(values.collect::<Int64Array>()),
            },
            Arc::new(Float64Array::from_iter_values(leaders.iter().map(|leader| leader.1))),
            Arc::new(leaders.iter().map(|leader| some(leader.2)).collect::<Int64Array>()),
        ])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(self.state(emit)?.swap_remove(0))
    }

    fn convert_to_state(&self, columns: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let dropped = filter.map(|filter| filter.iter().map(|keep| Some(keep != Some(true))).collect::<BooleanArray>());
        let positions = dropped.map_or(Ok(columns[2].clone()), |dropped| nullif(&columns[2], &dropped))?;
        Ok(vec![columns[0].clone(), columns[1].clone(), positions])
    }

    fn size(&self) -> usize {
        self.leaders.capacity() * size_of::<(i64, f64, i64)>()
            + self.names.iter().map(|name| 2 * name.len() + 64).sum::<usize>()
    }
}
