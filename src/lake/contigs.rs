//! Which rows of which part hold each chromosome.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;

use super::{Lake, StoredFile, TableWriter};
use crate::Result;
use crate::error::require;
use crate::region::Region;
use crate::session::some_of;
use crate::table::{Columns, Table, contig_runs, integers, texts};

/// Consecutive rows of one part.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub part: usize,
    pub rows: Range<usize>,
    pub first_pos: i64,
    pub last_pos: i64,
}

/// A chromosome or scaffold, with its spans in order of position.
#[derive(Clone, Debug, PartialEq)]
pub struct Contig {
    pub name: String,
    pub spans: Vec<Span>,
}

impl Contig {
    pub fn sites(&self) -> usize {
        self.spans.iter().map(|span| span.rows.len()).sum()
    }

    /// The `contigs` table.
    pub fn table(contigs: &[Self]) -> Result<RecordBatch> {
        Table::Contigs.batch(vec![
            texts(contigs.iter().map(|contig| contig.name.as_str())),
            integers(0..contigs.len() as i64),
            integers(contigs.iter().map(|contig| contig.sites() as i64)),
            integers(contigs.iter().map(|contig| contig.spans[0].first_pos)),
            integers(contigs.iter().map(|contig| contig.spans[contig.spans.len() - 1].last_pos)),
        ])
    }
}

/// Contigs in order of first appearance.
#[derive(Clone, Debug, Default)]
pub struct ContigIndex {
    pub contigs: Vec<Contig>,
    places: HashMap<String, usize>,
    rows: usize,
    /// Whether a position fell or a chromosome came back, in which case the spans mean nothing.
    pub unsorted: bool,
}

impl ContigIndex {
    pub fn place(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// Fails unless the region's chromosome is known.
    pub fn check_region(&self, region: &Region) -> Result<()> {
        require!(
            self.place(&region.chrom).is_some(),
            "--region names the chromosome {:?}, which the lake lacks\n  help: write CHROM or CHROM:FROM-TO, with one of {}",
            region.chrom,
            some_of(&self.contigs.iter().map(|contig| &contig.name).collect::<Vec<_>>())
        );
        Ok(())
    }

    fn spans(&mut self, name: &str) -> &mut Vec<Span> {
        let place = self.place(name).unwrap_or_else(|| {
            self.places.insert(name.into(), self.contigs.len());
            self.contigs.push(Contig { name: name.into(), spans: Vec::new() });
            self.contigs.len() - 1
        });
        &mut self.contigs[place].spans
    }

    /// Notes the next rows of the one part that is being written.
    pub fn observe(&mut self, batch: &RecordBatch) -> Result<()> {
        for (chrom, run) in contig_runs(batch.texts("chrom")?) {
            let positions = &batch.integers("pos")?[run];
            let (start, first_pos, last_pos) = (self.rows, positions[0], positions[positions.len() - 1]);
            self.rows += positions.len();
            let spans = self.spans(chrom);
            if spans.is_empty() {
                spans.push(Span { part: 0, rows: start..start, first_pos, last_pos: first_pos });
            }
            let span = &mut spans[0];
            let in_order = span.rows.end == start && span.last_pos <= first_pos && positions.is_sorted();
            (span.rows.end, span.last_pos) = (start + positions.len(), last_pos);
            self.unsorted |= !in_order;
        }
        Ok(())
    }

    /// Stores the index of one sorted part.
    pub fn write(&self, path: &Path, id: &str) -> Result<()> {
        let mut writer = TableWriter::create(path, Table::Contigs.schema(), None, id)?;
        writer.write(&Contig::table(&self.contigs)?)?;
        writer.finish()
    }

    /// Joins the stored indices of several parts.
    pub fn read(files: impl IntoIterator<Item = Result<StoredFile>>) -> Result<Self> {
        let mut index = Self::default();
        for (part, file) in files.into_iter().enumerate() {
            let mut end = 0;
            for batch in file?.read_all()? {
                let batch = batch?;
                let (names, sites) = (batch.texts("chrom")?, batch.integers("sites")?);
                let (firsts, lasts) = (batch.integers("first_pos")?, batch.integers("last_pos")?);
                for row in 0..batch.num_rows() {
                    let rows = end..end + sites[row] as usize;
                    end = rows.end;
                    index.spans(names.value(row)).push(Span {
                        part,
                        rows,
                        first_pos: firsts[row],
                        last_pos: lasts[row],
                    });
                }
            }
        }
        index.contigs.iter_mut().for_each(|contig| contig.spans.sort_by_key(|span| span.first_pos));
        Ok(index)
    }
}

impl Lake {
    pub fn contigs(&self) -> Result<ContigIndex> {
        ContigIndex::read(self.manifest.parts.iter().map(|part| self.stored(&part.contigs_file())))
    }
}
