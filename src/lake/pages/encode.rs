//! Encodes one column of a row group. A column is flat, or a list of items that are never null.

use std::cell::RefCell;
use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray};
use arrow::buffer::Buffer;
use arrow::compute::{filter, max, min};
use arrow::datatypes::{ArrowNumericType, DataType, Field, Float64Type, Int32Type, Int64Type};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use rayon::prelude::*;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use super::delta::write_lengths_apart;
use super::dictionary::Dictionary;
use super::hybrid::{write_packed, write_repeated};
use crate::table::is_constant;

/// A page ends with the batch that gives it this many bytes of values. Booleans never do, which nanoparquet needs.
const PAGE_BYTES: usize = 1 << 20;
/// Every row group spans the whole range of these, so their least and greatest would rule none out.
const UNORDERED: [&str; 5] = ["id", "ref", "alt", "ancestral", "allele"];

/// A column's pages, and what the footer says of them.
pub(in crate::lake) struct Chunk {
    pub bytes: Bytes,
    pub closed: ColumnCloseResult,
}

/// A batch's column, with its values apart.
struct Piece<'a> {
    column: &'a ArrayRef,
    /// The items, if it has lists. Only text and bytes keep their nulls.
    values: ArrayRef,
    /// Their places among all of the row group's values that are not null.
    places: Range<usize>,
}

impl<'a> Piece<'a> {
    fn new(column: &'a ArrayRef, start: usize) -> Result<Self> {
        let keeps_nulls = matches!(column.data_type(), DataType::Utf8 | DataType::Binary);
        let mut values = match column.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) if nulls.null_count() == nulls.len() => column.slice(0, 0),
            Some(nulls) if !keeps_nulls => filter(column, &BooleanArray::new(nulls.inner().clone(), None))?,
            _ => column.clone(),
        };
        if let Some(lists) = values.as_list_opt::<i32>() {
            let offsets = lists.value_offsets();
            values = lists.values().slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
        }
        Ok(Self { column, places: start..start + values.len() - values.null_count(), values })
    }

    fn bytes(&self) -> Option<BinaryArray> {
        let texts = self.values.as_string_opt::<i32>().map(|texts| texts.clone().into());
        texts.or_else(|| self.values.as_binary_opt().cloned())
    }

    /// The bytes of its numbers.
    fn numbers(&self) -> Buffer {
        let data = self.values.to_data();
        let size = data.data_type().primitive_width().unwrap_or(0);
        data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size)
    }

    fn size(&self) -> usize {
        match self.bytes() {
            Some(bytes) => (bytes.value_offsets()[bytes.len()] - bytes.value_offsets()[0]) as usize,
            None => self.numbers().len(),
        }
    }

    /// `None` for booleans, or once the dictionary is full.
    fn add_to(&self, dictionary: &mut Dictionary) -> Option<()> {
        match (self.bytes(), self.values.data_type().primitive_width()) {
            _ if self.places.is_empty() => Some(()),
            (Some(bytes), _) if is_constant(&bytes) => dictionary.add_bytes(bytes.value(0), bytes.len()),
            (Some(bytes), _) => bytes.iter().flatten().try_for_each(|value| dictionary.add_bytes(value, 1)),
            (_, Some(4)) => dictionary.add_numbers::<4>(&self.numbers()),
            (_, Some(8)) => dictionary.add_numbers::<8>(&self.numbers()),
            _ => None,
        }
    }
}

/// Each array is one batch's column.
pub(in crate::lake) fn encode(field: &Field, column: ColumnDescPtr, arrays: &[ArrayRef]) -> Result<Chunk> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut pages = vec![(0..0, 0)];
    for array in arrays {
        pieces.push(Piece::new(array, pieces.last().map_or(0, |last| last.places.end))?);
        let (held, size) = pages.pop_if(|page| page.1 < PAGE_BYTES).unwrap_or((pieces.len() - 1..0, 0));
        pages.push((held.start..pieces.len(), size + pieces[pieces.len() - 1].size()));
    }
    let values = pieces.last().map_or(0, |last| last.places.end);
    // Lists have no statistics, which entries that no value has would spoil.
    let items = field.data_type().is_nested().then(|| pieces.iter().map(|piece| &piece.values).collect::<Vec<_>>());
    let dictionary = items.and_then(|items| Dictionary::of_counts(&items)).or_else(|| {
        let mut dictionary = Dictionary::new(values, field.data_type() == &DataType::Float64);
        pieces.iter().try_for_each(|piece| piece.add_to(&mut dictionary)).map(|()| dictionary)
    });
    let dictionary = dictionary.as_ref().filter(|dictionary| dictionary.pays());
    let encoding = match field.data_type() {
        _ if dictionary.is_some() => Encoding::RLE_DICTIONARY,
        // nanoparquet misreads deltas of 64-bit integers. Split into bytes, they compress nearly as well.
        DataType::Int64 if values > 0 => Encoding::BYTE_STREAM_SPLIT,
        // With their lengths apart the values are copied whole, and names such as rs123 compress three times as fast.
        _ if values > 0 && pieces[0].bytes().is_some() => Encoding::DELTA_LENGTH_BYTE_ARRAY,
        _ => Encoding::PLAIN,
    };
    // Below level 1 Zstandard has no Huffman stage, by which floats and genotypes gain little. Lower still it looks for
    // fewer matches: those among counts are short, and a large dictionary leaves hardly any.
    let [level, dictionary_level] = match (dictionary, field.data_type()) {
        (Some(dictionary), _) if dictionary.is_large() => [-20; 2],
        (Some(_), DataType::List(_)) => [-4, 1],
        (Some(_), _) | (None, DataType::Float64) => [-1, 1],
        (None, _) if field.name() == "planes" => [-1; 2],
        (None, _) => [1; 2],
    };

    let data_page = |(held, _): &(Range<usize>, usize)| {
        let pieces = &pieces[held.clone()];
        let write = |out: &mut Vec<u8>| {
            let levels = write_levels(field, pieces, out);
            match dictionary {
                Some(it) => it.write_indices(pieces[0].places.start..pieces[pieces.len() - 1].places.end, out),
                None => write_values(pieces, encoding, out),
            }
            levels
        };
        compressed(level, write, |buf, num_values| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    };
    let pages: Vec<CompressedPage> = pages.par_iter().with_max_len(1).map(data_page).collect::<Result<_>>()?;
    let levels: usize = pages.iter().map(|page| page.num_values() as usize).sum();

    let size = pages.iter().map(|page| page.compressed_size() + 64).sum::<usize>();
    let mut sink = TrackedWrite::new(Vec::with_capacity(size));
    let mut writer = SerializedPageWriter::new(&mut sink);
    let (mut start, mut uncompressed, mut encodings) = (0, 0, vec![Encoding::RLE, encoding]);
    if let Some(dictionary) = dictionary {
        let write = |out: &mut Vec<u8>| {
            out.extend(&dictionary.page);
            dictionary.entries()
        };
        let page =
            |buf, num_values| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        let written = writer.write_page(compressed(dictionary_level, write, page)?)?;
        (start, uncompressed) = (written.bytes_written, written.uncompressed_size);
        encodings.push(Encoding::PLAIN);
    }
    for page in pages {
        uncompressed += writer.write_page(page)?.uncompressed_size;
    }
    let bytes = Bytes::from(sink.into_inner()?);
    let mut metadata = ColumnChunkMetaData::builder(column)
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_encodings(encodings)
        .set_num_values(levels as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(uncompressed as i64)
        .set_unencoded_byte_array_data_bytes(pieces[0].bytes().map(|_| pieces.iter().map(|it| it.size() as i64).sum()))
        .set_dictionary_page_offset(dictionary.map(|_| 0))
        .set_data_page_offset(start as i64);
    if let Some(statistics) = statistics(field, &pieces, dictionary, (levels - values) as u64) {
        metadata = metadata.set_statistics(statistics);
    }
    let closed = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: arrays.iter().map(|array| array.len() as u64).sum(),
        metadata: metadata.build()?,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok(Chunk { bytes, closed })
}

/// `write` appends a page's body, and returns its number of values.
fn compressed(
    level: i32,
    write: impl FnOnce(&mut Vec<u8>) -> usize,
    page: impl FnOnce(Bytes, u32) -> Page,
) -> Result<CompressedPage> {
    thread_local!(static SCRATCH: RefCell<(Vec<u8>, Compressor<'static>)> = RefCell::default());
    SCRATCH.with_borrow_mut(|(body, compressor)| {
        body.clear();
        let values = write(body);
        if body.len().max(values) > i32::MAX as usize {
            return Err(ParquetError::General("a batch's column is over 2 GB".into()));
        }
        compressor.set_compression_level(level)?;
        // A table that fits in the first cache, and no short matches, are a fifth faster and find nearly as much.
        compressor.set_parameter(CParameter::HashLog(12))?;
        compressor.set_parameter(CParameter::MinMatch(7))?;
        let mut packed = compressor.compress(body)?;
        packed.shrink_to_fit();
        Ok(CompressedPage::new(page(packed.into(), values as u32), body.len()))
    })
}

/// Appends the repetition and definition levels that the column has, and returns how many of each there are.
fn write_levels(field: &Field, pieces: &[Piece], out: &mut Vec<u8>) -> usize {
    let mut with_length = |write: &dyn Fn(&mut Vec<u8>)| {
        let start = out.len();
        out.extend([0; 4]);
        write(out);
        let length = (out.len() - start - 4) as u32;
        out[start..][..4].copy_from_slice(&length.to_le_bytes());
    };
    let rows: usize = pieces.iter().map(|piece| piece.column.len()).sum();
    let values: usize = pieces.iter().map(|piece| piece.places.len()).sum();
    if !field.data_type().is_nested() {
        let write_valid = |out: &mut Vec<u8>| {
            let mut valid = BooleanBufferBuilder::new(rows);
            for Piece { column, .. } in pieces {
                match column.nulls() {
                    Some(nulls) => valid.append_buffer(nulls.inner()),
                    None => valid.append_n(column.len(), true),
                }
            }
            out.extend(valid.as_slice());
        };
        match values {
            _ if !field.is_nullable() => {}
            _ if values == 0 || values == rows => with_length(&|out| write_repeated((values > 0).into(), rows, out)),
            _ => with_length(&|out| write_packed(rows, 1, out, write_valid)),
        }
        return rows;
    }

    // A list that is null or empty takes one level. The definition counts up from null, through empty, to an item.
    let empty = u8::from(field.is_nullable());
    let mut continues = vec![u8::MAX; (values + rows).div_ceil(8)];
    let mut definitions: Vec<(u8, usize)> = Vec::new();
    let mut levels = 0;
    for Piece { column, .. } in pieces {
        let lists = column.as_list::<i32>();
        let mut define = |definition: u8, count: usize| match definitions.last_mut() {
            Some(run) if run.0 == definition => run.1 += count,
            _ => definitions.push((definition, count)),
        };
        if values == 0 && lists.null_count() == lists.len() {
            define(0, lists.len());
            levels += lists.len();
            continue;
        }
        for (row, items) in lists.offsets().lengths().enumerate() {
            let (definition, count) = match items {
                _ if lists.is_null(row) => (0, 1),
                0 => (empty, 1),
                _ => (empty + 1, items),
            };
            define(definition, count);
            continues[levels / 8] &= !(1 << (levels % 8));
            levels += count;
        }
    }
    with_length(&|out| match levels == rows {
        true => write_repeated(0, levels, out),
        false => write_packed(levels, 1, out, |out| out.extend(&continues)),
    });
    with_length(&|out| definitions.iter().for_each(|&(definition, count)| write_repeated(definition, count, out)));
    levels
}

fn write_values(pieces: &[Piece], encoding: Encoding, out: &mut Vec<u8>) {
    if encoding == Encoding::BYTE_STREAM_SPLIT {
        for shift in (0..64).step_by(8) {
            for piece in pieces {
                out.extend(piece.values.as_primitive::<Int64Type>().values().iter().map(|&x| (x >> shift) as u8));
            }
        }
        return;
    }
    if encoding == Encoding::DELTA_LENGTH_BYTE_ARRAY {
        return write_lengths_apart(&pieces.iter().filter_map(Piece::bytes).collect::<Vec<_>>(), out);
    }
    let mut flags = BooleanBufferBuilder::new(0);
    for piece in pieces {
        if let Some(booleans) = piece.values.as_boolean_opt() {
            flags.append_buffer(booleans.values());
        } else {
            out.extend_from_slice(&piece.numbers());
        }
    }
    out.extend(flags.as_slice());
}

/// What lets a reader pass over a row group, or over a column that is all null.
fn statistics(field: &Field, pieces: &[Piece], dictionary: Option<&Dictionary>, nulls: u64) -> Option<Statistics> {
    fn of<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
        let (least, most) = bounds.unzip();
        ValueStatistics::new(least, most, None, Some(nulls), false)
    }
    /// A NaN is then the least or the greatest.
    fn bounds<T: ArrowNumericType>(
        pieces: &[Piece],
        dictionary: Option<&Dictionary>,
    ) -> Option<(T::Native, T::Native)> {
        let all: PrimitiveArray<T> = match dictionary {
            Some(dictionary) => PrimitiveArray::new(Buffer::from_slice_ref(&dictionary.page).into(), None),
            None => {
                pieces.iter().map(|it| it.values.as_primitive::<T>()).flat_map(|all| [min(all), max(all)]).collect()
            }
        };
        min(&all).zip(max(&all))
    }
    let kind = pieces.first()?.values.data_type();
    let is_ordered = !field.data_type().is_nested() && !UNORDERED.contains(&field.name().as_str());
    let (pieces, dictionary) = if is_ordered { (pieces, dictionary) } else { (&[][..], None) };
    Some(match kind {
        DataType::Int32 => Statistics::Int32(of(bounds::<Int32Type>(pieces, dictionary), nulls)),
        DataType::Int64 => Statistics::Int64(of(bounds::<Int64Type>(pieces, dictionary), nulls)),
        DataType::Float64 => {
            let bounds = bounds::<Float64Type>(pieces, dictionary).filter(|(least, most)| least <= most);
            // The format asks for −0 as the least, and +0 as the greatest.
            Statistics::Double(of(bounds.map(|(least, most)| (-(-least + 0.0), most + 0.0)), nulls))
        }
        DataType::Boolean => {
            let flags = || pieces.iter().map(|piece| piece.values.as_boolean());
            let [no, yes] =
                [BooleanArray::false_count, BooleanArray::true_count].map(|of| flags().any(|it| of(it) > 0));
            Statistics::Boolean(of((no || yes).then_some((!no, yes)), nulls))
        }
        DataType::Utf8 => {
            let texts = || pieces.iter().flat_map(|piece| piece.values.as_string::<i32>()).flatten().map(str::as_bytes);
            let bounds = match dictionary {
                Some(dictionary) => dictionary.texts().min().zip(dictionary.texts().max()),
                None => texts().min().zip(texts().max()),
            };
            let short = bounds.filter(|(least, most)| least.len().max(most.len()) <= 256);
            Statistics::ByteArray(of(short.map(|(least, most)| (least.to_vec().into(), most.to_vec().into())), nulls))
        }
        DataType::Binary => Statistics::ByteArray(of(None, nulls)),
        _ => return None,
    })
}
