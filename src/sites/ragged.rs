//! A column whose rows have any number of values: text, bytes or lists.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, ListArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, Field};

use crate::Result;

/// A row that is given no values is null, and costs nothing. Most columns of a site are.
#[derive(Debug, Default)]
pub(super) struct Ragged<T> {
    values: Vec<T>,
    /// Where each row starts, up to the last that was opened.
    starts: Vec<i32>,
}

impl<T: ArrowNativeType> Ragged<T> {
    /// What is added to the values from now on is this row's. Rows come in rising order.
    #[inline(always)]
    pub fn open(&mut self, row: usize) -> &mut Vec<T> {
        while self.starts.len() <= row {
            self.starts.push(self.values.len() as i32);
        }
        &mut self.values
    }

    /// Returns the bytes added.
    #[inline(always)]
    pub fn push(&mut self, row: usize, values: &[T]) -> usize {
        match values {
            [] => {}
            // A call to copy one base takes longer than all else.
            &[only] => self.open(row).push(only),
            _ => self.open(row).extend_from_slice(values),
        }
        size_of_val(values)
    }

    /// The offsets, in parts of a value, and the nulls. The next batch is given as much room, which saves copying it
    /// as it grows.
    fn take(&mut self, rows: usize, parts: usize, nullable: bool) -> (OffsetBuffer<i32>, Buffer, Option<NullBuffer>) {
        self.starts.resize(rows + 1, self.values.len() as i32);
        let next = Self { values: Vec::with_capacity(self.values.len()), starts: Vec::new() };
        let Self { values, mut starts } = std::mem::replace(self, next);
        let nulls = nullable.then(|| match values.len() {
            0 => NullBuffer::new_null(rows),
            _ => BooleanBuffer::collect_bool(rows, |row| starts[row] < starts[row + 1]).into(),
        });
        starts.iter_mut().for_each(|start| *start *= parts as i32);
        (OffsetBuffer::new(starts.into()), Buffer::from_vec(values), nulls.filter(|nulls| nulls.null_count() > 0))
    }

    pub fn bytes(&mut self, rows: usize) -> ArrayRef {
        let (offsets, values, nulls) = self.take(rows, size_of::<T>(), true);
        Arc::new(BinaryArray::new(offsets, values, nulls))
    }

    pub fn lists<A: ArrowPrimitiveType<Native = T>>(&mut self, rows: usize, nullable: bool) -> ArrayRef {
        let (offsets, values, nulls) = self.take(rows, 1, nullable);
        let items = Arc::new(PrimitiveArray::<A>::new(values.into(), None));
        Arc::new(ListArray::new(Field::new_list_field(A::DATA_TYPE, false).into(), offsets, items, nulls))
    }
}

impl Ragged<u8> {
    pub fn texts(&mut self, rows: usize, nullable: bool) -> Result<ArrayRef> {
        let (offsets, values, nulls) = self.take(rows, 1, nullable);
        Ok(Arc::new(StringArray::try_new(offsets, values, nulls)?))
    }
}
