//! Decodes a row group's column of lists of numbers, such as the counts by population.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanBufferBuilder, ListArray, PrimitiveArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowPrimitiveType, DataType, Field, Float64Type, Int32Type};
use bytemuck::Pod;
use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;
use sweeplake_core::kernel::bits;

use super::hybrid::{Run, each_run, little_endian, unpack};

/// From the bytes of a column in a row group, and its number of rows.
pub(in crate::lake) type Decode = fn(&Field, &ColumnChunkMetaData, Bytes, usize) -> Result<ArrayRef>;

/// `None` for a column that is left to the library.
pub(in crate::lake) fn decode_lists(field: &Field) -> Option<Decode> {
    let DataType::List(item) = field.data_type() else { return None };
    match item.data_type() {
        _ if item.is_nullable() => None,
        DataType::Int32 => Some(decode::<Int32Type>),
        DataType::Float64 => Some(decode::<Float64Type>),
        _ => None,
    }
}

fn decode<T: ArrowPrimitiveType<Native: Pod>>(
    field: &Field,
    column: &ColumnChunkMetaData,
    bytes: Bytes,
    rows: usize,
) -> Result<ArrayRef> {
    let damaged = || ParquetError::General(format!("a page of {} cannot be decoded", field.name()));
    let from_start = column.clone().into_builder().set_dictionary_page_offset(None).set_data_page_offset(0).build()?;
    let mut lists = Lists::<T::Native>::new(field.is_nullable());
    let mut left = column.num_values();
    for page in SerializedPageReader::new(Arc::new(bytes), &from_start, rows, None)? {
        match page? {
            Page::DictionaryPage { buf, .. } => lists.dictionary = plain(&buf).collect(),
            Page::DataPage { buf, num_values, encoding, .. } if i64::from(num_values) <= left => {
                left -= i64::from(num_values);
                lists.add_page(&buf, num_values as usize, encoding).ok_or_else(damaged)?;
            }
            _ => return Err(damaged()),
        }
    }
    let Lists { mut offsets, mut valid, values, .. } = lists;
    let DataType::List(item) = field.data_type() else { return Err(damaged()) };
    offsets.push(i32::try_from(values.len()).ok().filter(|_| offsets.len() == rows).ok_or_else(damaged)?);
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    let values = Arc::new(PrimitiveArray::<T>::new(values.into(), None));
    Ok(Arc::new(ListArray::try_new(item.clone(), OffsetBuffer::new(offsets.into()), values, nulls)?))
}

fn plain<T: Pod>(bytes: &[u8]) -> impl Iterator<Item = T> {
    bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned)
}

struct Lists<T> {
    /// The definition level of an item. That of an empty list is one less, and that of a null two.
    item: usize,
    dictionary: Vec<T>,
    /// Where each list starts among the values.
    offsets: Vec<i32>,
    valid: BooleanBufferBuilder,
    values: Vec<T>,
}

impl<T: Pod> Lists<T> {
    fn new(nullable: bool) -> Self {
        let valid = BooleanBufferBuilder::new(0);
        Self { item: 1 + usize::from(nullable), dictionary: Vec::new(), offsets: Vec::new(), valid, values: Vec::new() }
    }

    fn add_page(&mut self, mut page: &[u8], levels: usize, encoding: Encoding) -> Option<()> {
        let mut next_levels = || {
            let length = little_endian(page.split_off(..4)?);
            page.split_off(..length as usize)
        };
        let (repetitions, definitions) = (next_levels()?, next_levels()?);
        let items = self.add_lists(&zeros(repetitions, levels)?, definitions, levels)?;
        if encoding == Encoding::PLAIN || items == 0 {
            self.values.extend(plain::<T>(page.get(..items * size_of::<T>())?));
            return Some(());
        }
        let width = usize::from(*page.split_off_first().filter(|&&width| width <= 32)?);
        let (dictionary, values) = (&self.dictionary, &mut self.values);
        let entry = |index: usize| dictionary.get(index).copied().unwrap_or_else(T::zeroed);
        let by_byte: [T; 256] = std::array::from_fn(entry);
        values.reserve(items);
        (encoding == Encoding::RLE_DICTIONARY).then_some(())?;
        each_run(page, width, items, |run, count| {
            match run {
                Run::Repeated(index) => values.extend(std::iter::repeat_n(*dictionary.get(index as usize)?, count)),
                Run::Packed(bytes) if width == 8 => values.extend(bytes.iter().map(|&it| by_byte[usize::from(it)])),
                Run::Packed(bytes) => values.extend(unpack(bytes, width, count).map(entry)),
            }
            Some(())
        })
    }

    /// Takes the levels at which lists start, and returns the page's number of items.
    fn add_lists(&mut self, starts: &[usize], definitions: &[u8], levels: usize) -> Option<usize> {
        let (item, before) = (self.item, self.values.len());
        let (mut starts, mut level, mut items) = (starts, 0, 0);
        let mut define = |definition: usize, count: usize| {
            let within = starts.iter().take(count).take_while(|&&start| start < level + count).count();
            let step = usize::from(definition == item);
            let own = starts.split_off(..within).unwrap_or_default();
            self.offsets.extend(own.iter().map(|start| (before + items + step * (start - level)) as i32));
            self.valid.append_n(within, definition + 1 >= item);
            (level, items) = (level + count, items + step * count);
        };
        // The highest level is 1 or 2, and takes as many bits.
        each_run(definitions, item, levels, |run, count| {
            match run {
                Run::Repeated(definition) => define(definition as usize, count),
                Run::Packed(bytes) => unpack(bytes, item, count).for_each(|definition| define(definition, 1)),
            }
            Some(())
        })?;
        Some(items)
    }
}

/// The places of the zeros among levels of one bit.
fn zeros(levels: &[u8], count: usize) -> Option<Vec<usize>> {
    let (mut places, mut at) = (Vec::new(), 0);
    each_run(levels, 1, count, |run, count| {
        match run {
            Run::Repeated(0) => places.extend(at..at + count),
            Run::Repeated(_) => {}
            Run::Packed(bytes) => {
                for (index, word) in bytes.chunks(8).enumerate() {
                    let unset = !little_endian(word) & bits::full_word(count, index);
                    bits::each_in_word(index, unset, |place| places.push(at + place));
                }
            }
        }
        at += count;
        Some(())
    })?;
    Some(places)
}
