//! The rows of the four tables.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::Listed;
use crate::Result;
use crate::engine::Output;
use crate::lake::TableWriter;
use crate::method::loci::q_values;
use crate::method::sharing::{Excess, Region, Share, Shared, Status, Tally};
use crate::table::{Table, floats, integers, repeated, texts};

/// Those that have rows for each locus.
pub(super) struct Tables<'a> {
    names: &'a [&'a str],
    loci: TableWriter,
    populations: TableWriter,
    haplotypes: TableWriter,
}

fn nullable(values: impl IntoIterator<Item = Option<i64>>) -> ArrayRef {
    Arc::new(values.into_iter().collect::<Int64Array>())
}

fn narrow(values: impl IntoIterator<Item = Option<f32>>) -> ArrayRef {
    // Single precision would show as 0.8299999833.
    floats(values.into_iter().map(|value| Some((f64::from(value?) * 1e4).round() / 1e4)))
}

/// The columns of the first and of the last base.
fn ends(stretches: &[Option<RangeInclusive<i64>>]) -> [ArrayRef; 2] {
    [RangeInclusive::start, RangeInclusive::end]
        .map(|end| nullable(stretches.iter().map(|own| own.as_ref().map(|own| *end(own)))))
}

impl<'a> Tables<'a> {
    pub fn new(names: &'a [&'a str], out: &mut Output) -> Result<Self> {
        Ok(Self {
            names,
            loci: out.writer(Table::Sharing)?,
            populations: out.writer(Table::SharingPopulations)?,
            haplotypes: out.writer(Table::SharingHaplotypes)?,
        })
    }

    pub fn add(&mut self, listed: &Listed, region: &Region, shared: &Shared) -> Result<()> {
        let Shared { shares, pairs, .. } = shared;
        let rows = |table: Table, count: usize, own: Vec<ArrayRef>| {
            let locus = vec![
                integers(vec![listed.rank; count]),
                floats(vec![listed.q_value; count]),
                repeated(&listed.chrom, count),
                integers(vec![listed.locus.peak; count]),
            ];
            table.batch([locus, own].concat())
        };
        let names_of = |is_wanted: &dyn Fn(&Share) -> bool| {
            let wanted = self.names.iter().zip(shares).filter(|(_, share)| is_wanted(share));
            wanted.map(|(&name, _)| name).collect::<Vec<_>>().join(",")
        };
        let text = |text: String| texts([Some(text.as_str()).filter(|text| !text.is_empty())]);
        let groups = (0..shared.haplotypes()).map(|haplotype| names_of(&|share| share.haplotype == Some(haplotype)));
        let [core_start, core_end] = ends(&[region.bases(&shared.core)]);
        let locus = vec![
            texts([shared.pattern().name()]),
            text(names_of(&|share| share.status == Status::Swept)),
            text(groups.collect::<Vec<_>>().join(" | ")),
            text(names_of(&|share| share.status == Status::Unclear)),
            core_start,
            core_end,
        ];
        self.loci.write(&rows(Table::Sharing, 1, locus)?)?;

        let populations = vec![
            texts(self.names.iter().copied()),
            texts(shares.iter().map(|share| share.status.name())),
            nullable(shares.iter().map(|share| Some(share.haplotype? as i64 + 1))),
            narrow(shares.iter().map(|share| share.frequency)),
            narrow(shares.iter().map(|share| share.lost)),
        ];
        self.populations.write(&rows(Table::SharingPopulations, shares.len(), populations)?)?;

        let comparisons = || pairs.iter().map(|pair| &pair.comparison);
        let [start_pos, end_pos] = ends(&comparisons().map(|own| region.bases(&own.snps)).collect::<Vec<_>>());
        let haplotypes = vec![
            texts(pairs.iter().map(|pair| self.names[pair.populations[0]])),
            texts(pairs.iter().map(|pair| self.names[pair.populations[1]])),
            texts(comparisons().map(|own| own.likeness.name())),
            narrow(comparisons().map(|own| Some(own.identity))),
            start_pos,
            end_pos,
            narrow(comparisons().map(|own| Some(own.differences))),
            narrow(comparisons().map(|own| Some(own.expected))),
        ];
        self.haplotypes.write(&rows(Table::SharingHaplotypes, pairs.len(), haplotypes)?)
    }

    pub fn finish(self) -> Result<()> {
        [self.loci, self.populations, self.haplotypes].into_iter().try_for_each(TableWriter::finish)
    }
}

/// Benjamini and Hochberg's, among the pairs that have a p-value.
fn adjusted(p_values: impl Iterator<Item = Option<f64>>) -> ArrayRef {
    let mut values: Vec<Option<f64>> = p_values.collect();
    let mut tested: Vec<&mut f64> = values.iter_mut().flatten().collect();
    tested.sort_by(|a, b| a.total_cmp(b));
    let expected: Vec<f64> = tested.iter().map(|p_value| **p_value * tested.len() as f64).collect();
    tested.into_iter().zip(q_values(&expected)).for_each(|(value, q_value)| *value = q_value);
    floats(values)
}

/// The table `sharing_pairs`, for a genome of so many bases.
pub(super) fn pairs(names: &[&str], tally: &Tally, fst: &HashMap<[usize; 2], f64>, genome: f64) -> Result<RecordBatch> {
    let pairs: Vec<[usize; 2]> = (0..names.len()).flat_map(|a| (a + 1..names.len()).map(move |b| [a, b])).collect();
    let found: Vec<Excess> = pairs.iter().map(|pair| tally.excess(*pair, fst.get(pair).copied(), genome)).collect();
    let counts = |count: fn(&Excess) -> u64| integers(found.iter().map(|own| count(own) as i64));
    Table::SharingPairs.batch(vec![
        texts(pairs.iter().map(|pair| names[pair[0]])),
        texts(pairs.iter().map(|pair| names[pair[1]])),
        floats(pairs.iter().map(|pair| fst.get(pair).copied())),
        counts(|own| own.swept[0]),
        counts(|own| own.swept[1]),
        counts(|own| own.shared),
        counts(|own| own.same),
        counts(|own| own.different),
        floats(found.iter().map(|own| own.by_chance)),
        floats(found.iter().map(|own| own.expected)),
        floats(found.iter().map(|own| own.p_value)),
        adjusted(found.iter().map(|own| own.p_value)),
        floats(found.iter().map(|own| own.p_convergence)),
        adjusted(found.iter().map(|own| own.p_convergence)),
    ])
}
