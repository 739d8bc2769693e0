//! Scores loci, and reduces them to 10-kb windows. It holds the windows of one batch.

use arrow::array::RecordBatch;
use ndarray::s;
use rayon::prelude::*;
use sweeplake_core::kernel::summary::median;

use super::loci::Loci;
use crate::Result;
use crate::engine::{Context, Window, Windows};
use crate::flow::{Spill, SpillFile};
use crate::method::tsel::{Fit, Score};
use crate::table::{Columns, Table, floats, integers, repeated, segment_bounds, texts};

/// Their standardised features fit in a core's first cache.
const SCORED_TOGETHER: usize = 256;

#[derive(Clone, Copy)]
struct Locus {
    score: Score,
    /// Its first feature.
    level: f64,
}

/// A window's medians, and the leading feature at its median locus.
struct Medians {
    score: f64,
    level: f64,
    leading: usize,
}

/// `None` if over half of the loci are missing.
fn medians(loci: &[Option<Locus>]) -> Option<Medians> {
    let mut present: Vec<Locus> = loci.iter().flatten().copied().collect();
    if 2 * present.len() < loci.len() {
        return None;
    }
    present.sort_by(|a, b| a.score.distance.total_cmp(&b.score.distance));
    Some(Medians {
        score: median(&mut present.iter().map(|locus| locus.score.distance).collect::<Vec<_>>()),
        level: median(&mut present.iter().map(|locus| locus.level).collect::<Vec<_>>()),
        leading: present[present.len() / 2].score.leading,
    })
}

/// The rows of `tsel`, but for their ranks and flags.
pub(super) fn score(cx: &Context, loci: &Loci, fit: &Fit) -> Result<Spill> {
    let schema = Table::Tsel.without(&["p_rank", "outlier", "run"]);
    let mut file = SpillFile::create(cx.scratch().join("windows"), &schema)?;
    let mut write = |windows: Vec<Window<Vec<Option<Locus>>>>| {
        let medians: Vec<Option<Medians>> = windows.iter().map(|window| medians(&window.sums)).collect();
        let each = || medians.iter().map(Option::as_ref);
        let bounds = || windows.iter().map(|window| segment_bounds(&window.chrom, window.index));
        let columns = vec![
            repeated(cx.name(), windows.len()),
            texts(windows.iter().map(|window| &*window.chrom)),
            integers(bounds().map(|(start, _)| start)),
            integers(bounds().map(|(_, end)| end)),
            integers(windows.iter().map(|window| window.index)),
            floats(each().map(|medians| Some(medians?.score))),
            texts(each().map(|medians| Some(if medians?.level < fit.medians[0] { "shallow" } else { "deep" }))),
            floats(each().map(|medians| Some(medians?.level))),
            texts(each().map(|medians| Some(loci.names[medians?.leading].as_str()))),
        ];
        file.write(&RecordBatch::try_new(schema.clone(), columns)?)
    };
    let mut windows = Windows::<Vec<Option<Locus>>>::default();
    let mut batches = loci.read()?;
    let mut next = batches.next();
    while let Some(batch) = next.transpose()? {
        cx.session.check_cancelled()?;
        let matrix = loci.matrix(&batch)?;
        let scores: Vec<Score>;
        let starts = (0..batch.num_rows()).into_par_iter().step_by(SCORED_TOGETHER);
        let score = |start: usize| fit.scores(matrix.slice(s![start..matrix.nrows().min(start + SCORED_TOGETHER), ..]));
        (scores, next) = rayon::join(|| starts.flat_map_iter(score).collect(), || batches.next());
        let scored = (scores.into_iter().zip(matrix.column(0)).zip(loci.present(&batch)?))
            .map(|((score, &level), present)| present.then_some(Locus { score, level }));
        let chroms = batch.texts("chrom")?;
        for (row, (locus, &bin)) in scored.zip(batch.integers("bin")?).enumerate() {
            windows.at(chroms.value(row), bin).push(locus);
        }
        write(windows.take_closed())?;
    }
    write(windows.take_all())?;
    file.finish()
}
