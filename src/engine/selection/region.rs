//! Reads one region of the selected sites, and no row outside it.

use arrow::array::RecordBatch;

use super::{Piece, Selection};
use crate::Result;
use crate::region::Region;
use crate::table::Columns;

impl Selection {
    /// The number of stored rows in a region, and these columns of those that pass, with `chrom` and `pos`. Only the
    /// positions are decoded until the batches are taken.
    pub fn read_region(
        &self,
        region: &Region,
        columns: &[&str],
    ) -> Result<(usize, impl Iterator<Item = Result<RecordBatch>> + use<>)> {
        let mut pieces = Vec::new();
        for span in self.contigs.place(&region.chrom).into_iter().flat_map(|at| &self.contigs.contigs[at].spans) {
            let file = &self.reader.files[span.part];
            let near = file.narrow(span.rows.clone(), region.start, region.end)?;
            let mut rows = near.start..near.start;
            for batch in file.read(&["pos"], near)? {
                let batch = batch?;
                let positions = batch.integers("pos")?;
                rows.start += positions.partition_point(|&pos| pos < region.start);
                rows.end += positions.partition_point(|&pos| pos <= region.end);
            }
            pieces.extend((!rows.is_empty()).then_some(Piece { part: span.part, rows }));
        }
        let rows = pieces.iter().map(|piece| piece.rows.len()).sum();
        Ok((rows, self.batches(pieces, columns, Vec::new()).map(|batch| Ok(batch?.0))))
    }
}
