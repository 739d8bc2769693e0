//! Times that the user brings, as tree sequences or as a table, laid on the same grid of loci as the HMM's.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::Tmrca;
use super::chunk::BINS;
use super::pairs::MAX_PAIRS;
use super::roots::Unrooted;
use super::times::{Tabulator, Times};
use crate::engine::Survey;
use crate::engine::{Context, Coverage, Output};
use crate::engine::{Haplotype, Panel};
use crate::error::require;
use crate::flow::{Emit, sort, source};
use crate::import::trees::TreeSequence;
use crate::import::typed::{each_pair_time, read_whole};
use crate::lake::{Cohort, ContigIndex, TableWriter};
use crate::region::Intervals;
use crate::session::{compute, some_of};
use crate::table::{Columns, floats, integers};
use crate::{Error, Result};
use sweeplake_core::kernel::lanes::F32x16;
use sweeplake_core::kernel::smc::LANES;

/// Each locus takes the time at its middle base.
const LOCUS_BP: i64 = 500;
const CHUNK_BP: i64 = LOCUS_BP * BINS as i64;

/// For each sixteen pairs, a chunk's ln TMRCA.
type Logs = Vec<Vec<F32x16>>;

/// Writes chunks of times to a population's tables.
struct Sink<'a> {
    survey: &'a Survey,
    pairs: usize,
    tables: Vec<(Tabulator, TableWriter)>,
}

impl Sink<'_> {
    fn blank(&self) -> Logs {
        vec![vec![F32x16::splat(f32::NAN); BINS]; self.pairs.div_ceil(LANES)]
    }

    /// A time is dropped where under half of its locus is callable, since a genealogy inferred across a gap is a guess.
    fn write(&mut self, chrom: &str, index: i64, mut logs: Logs) -> Result<()> {
        let callable = &self.survey.contigs[chrom].intervals;
        for at in 0..BINS {
            let start = index * CHUNK_BP + at as i64 * LOCUS_BP;
            if 2 * callable.overlap(start + 1, start + LOCUS_BP) < LOCUS_BP {
                logs.iter_mut().for_each(|group| group[at] = F32x16::splat(f32::NAN));
            }
        }
        let times = Times::of_chunk(chrom, LOCUS_BP, index, callable, logs.iter().map(Vec::as_slice).collect());
        for (tabulator, writer) in &mut self.tables {
            compute(|| tabulator.batches(&times))?.iter().try_for_each(|batch| writer.write(batch))?;
        }
        Ok(())
    }
}

/// Each `--trees` file, by its chromosome's place.
pub(super) fn tree_files(contigs: &ContigIndex, arguments: &[String]) -> Result<BTreeMap<usize, PathBuf>> {
    let mut files = BTreeMap::new();
    for argument in arguments {
        let named = argument
            .match_indices('=')
            .find_map(|(at, _)| Some((contigs.place(&argument[..at])?, &argument[at + 1..])));
        let which = || {
            Error::Invalid(format!(
                "--trees {argument:?} does not say which of the lake's chromosomes it is; write --trees CHROM=FILE"
            ))
        };
        let (contig, path) = named.or((contigs.contigs.len() == 1).then_some((0, argument))).ok_or_else(which)?;
        require!(
            files.insert(contig, path.into()).is_none(),
            "two --trees files are of the chromosome {:?}",
            contigs.contigs[contig].name
        );
    }
    Ok(files)
}

impl Tmrca {
    fn sink<'a>(&self, cx: &Context<'a>, pairs: Vec<[Haplotype; 2]>, output: &mut Output) -> Result<Sink<'a>> {
        let open = |tabulator: Tabulator| output.writer(tabulator.table).map(|writer| (tabulator, writer));
        // These times do not come from the records, so the records' density does not matter.
        Ok(Sink {
            survey: cx.survey(Coverage::Long)?,
            pairs: pairs.len(),
            tables: self.tabulators(cx, pairs).into_iter().map(open).collect::<Result<_>>()?,
        })
    }

    fn close(sink: Sink) -> Result<Value> {
        sink.tables.into_iter().try_for_each(|(_, writer)| writer.finish())?;
        Ok(json!({ "pairs": sink.pairs, "bin_bp": LOCUS_BP }))
    }

    pub(super) fn times_from_trees(&self, cx: &Context, output: &mut Output) -> Result<Value> {
        let (cohort, mut sink) = (&cx.selection.cohort, None);
        let listed = self.options.trees_samples.as_deref().map(read_whole).transpose()?;
        for (&contig, path) in &self.trees {
            let chrom = &cx.selection.contigs.contigs[contig].name;
            let name = path.to_string_lossy();
            let admit = |bytes| cx.session.require_memory(&format!("reading the trees of {name}"), bytes);
            let sequence = TreeSequence::read_within(path, admit)?;
            let _progress = cx.progress(&format!("coalescence times from {name}"), 0);
            if sequence.time_units != "generations" {
                cx.notice(format!(
                    "{name}: its time unit is {:?}, and its times are stored as they are",
                    sequence.time_units
                ));
            }
            let nodes = sample_nodes(&sequence, &name, listed.as_deref(), cohort)?;
            let sink = match &mut sink {
                Some(sink) => sink,
                None => {
                    let members = cohort.members().swap_remove(cx.population());
                    let with = |copies: usize| {
                        members.iter().copied().filter(|&sample| nodes[sample].len() == copies).collect()
                    };
                    let pairs = self
                        .options
                        .pairs
                        .choose(&Panel { diploids: with(2), lone: with(1), phased: true }, cx.session.seed)?;
                    sink.insert(self.sink(cx, pairs, output)?)
                }
            };
            let Some(callable) = sink.survey.contigs.get(chrom).map(|contig| contig.intervals.clone()) else {
                continue;
            };
            if callable.iter().next().is_some_and(|(first, _)| first as f64 > sequence.length) {
                return Err(Error::in_file(
                    &name,
                    format!("it ends before the first record of {chrom:?}"),
                    "give trees in the chromosome's own coordinates",
                ));
            }
            let node = |haplotype: Haplotype| nodes[haplotype.sample].get(haplotype.copy).copied().unwrap_or(u32::MAX);
            let pairs: Vec<[u32; 2]> = sink.tables[0].0.pairs.iter().map(|pair| pair.map(node)).collect();
            let mut tree = sequence.tree();
            let mut unrooted = Unrooted::default();
            let mut in_tree = Unrooted::default();
            for index in callable.windows(CHUNK_BP) {
                let mut logs = sink.blank();
                compute(|| {
                    for at in 0..BINS {
                        let changed = tree.advance((index * CHUNK_BP + at as i64 * LOCUS_BP + LOCUS_BP / 2 - 1) as f64)
                            || at == 0;
                        logs.par_iter_mut().zip(pairs.par_chunks(LANES)).with_min_len(64).for_each(|(logs, pairs)| {
                            logs[at] = logs[at.saturating_sub(1)];
                            for (log, &[a, b]) in logs[at].0.iter_mut().zip(pairs).filter(|_| changed) {
                                *log = tree
                                    .tmrca(a, b)
                                    .filter(|&time| time > 0.0)
                                    .map_or(f32::NAN, |time| time.ln() as f32);
                            }
                        });
                        if changed {
                            in_tree = Unrooted::of(&tree, &pairs, logs.iter().map(|group| &group[at]));
                        }
                        unrooted.add(in_tree);
                    }
                });
                sink.write(chrom, index, logs)?;
            }
            unrooted.judge(cx.session, &name)?;
        }
        sink.map_or(Ok(json!({})), Self::close)
    }

    /// The rows may come in any order: they are cut at chunk ends and sorted on disk.
    pub(super) fn times_from_table(&self, cx: &Context, path: &Path, output: &mut Output) -> Result<Value> {
        let (cohort, contigs, name) =
            (cx.selection.cohort.clone(), cx.selection.contigs.clone(), path.to_string_lossy());
        let _progress = cx.progress(&format!("coalescence times from {name}"), 0);
        let (members, mut seen): (HashSet<usize>, _) =
            (cohort.members().swap_remove(cx.population()).into_iter().collect(), std::collections::BTreeSet::new());
        each_pair_time(path, &cohort, &contigs, |row| {
            seen.extend(row.pair.iter().all(|(sample, _)| members.contains(sample)).then_some(row.pair));
            require!(seen.len() <= MAX_PAIRS, "{name} has more than {MAX_PAIRS} pairs in one population");
            Ok(())
        })?;
        if seen.len() < 4 {
            return Err(Error::Unsupported(format!(
                "it needs at least 4 pairs of haplotypes, and {name} has {} within the population",
                seen.len()
            )));
        }
        let pairs =
            seen.iter().map(|pair| pair.map(|(sample, copy)| Haplotype { sample, copy, lone: false })).collect();
        let mut sink = self.sink(cx, pairs, output)?;

        let fields = ["contig", "chunk", "line", "pair", "first", "last", "point"]
            .map(|name| Field::new(name, DataType::Int64, false));
        let schema =
            Arc::new(Schema::new([fields.as_slice(), &[Field::new("time", DataType::Float64, true)]].concat()));
        let (places, callable, file, columns): (HashMap<_, i64>, _, _, _) =
            (seen.into_iter().zip(0..).collect(), sink.survey.contigs.clone(), path.to_owned(), schema.clone());
        let pieces = move |_, emit: Emit| {
            let mut rows: Vec<([i64; 7], f64)> = Vec::new();
            let mut flush = |rows: &mut Vec<([i64; 7], f64)>| {
                let numbers = (0..7).map(|column| integers(rows.iter().map(|row| row.0[column])));
                let batch = RecordBatch::try_new(
                    columns.clone(),
                    numbers.chain([floats(rows.iter().map(|row| row.1))]).collect(),
                )?;
                rows.clear();
                emit(batch)
            };
            each_pair_time(&file, &cohort, &contigs, |row| {
                let Some((&pair, callable)) =
                    places.get(&row.pair).zip(callable.get(&contigs.contigs[row.contig].name))
                else {
                    return Ok(());
                };
                let (first, last) = match row.end {
                    Some(end) => ((row.start + LOCUS_BP / 2 - 1) / LOCUS_BP, (end - LOCUS_BP / 2).div_euclid(LOCUS_BP)),
                    None => ((row.start - 1) / LOCUS_BP, (row.start - 1) / LOCUS_BP),
                };
                for chunk in callable
                    .intervals
                    .within(first * LOCUS_BP + 1, (last + 1) * LOCUS_BP)
                    .collect::<Intervals>()
                    .windows(CHUNK_BP)
                {
                    let [first, last] =
                        [first, last].map(|locus| (locus - chunk * BINS as i64).clamp(0, BINS as i64 - 1));
                    rows.push((
                        [row.contig as i64, chunk, row.line as i64, pair, first, last, row.end.is_none().into()],
                        row.time,
                    ));
                }
                if rows.len() >= 8192 { flush(&mut rows) } else { Ok(()) }
            })?;
            flush(&mut rows)
        };

        let chrom = |contig: i64| &cx.selection.contigs.contigs[contig as usize].name;
        let mut open: Option<((i64, i64), Logs)> = None;
        for batch in sort(
            cx.session,
            source(schema.clone(), 1, Arc::new(pieces))?,
            ["contig", "chunk", "line"],
            8192,
            output.work.path(),
        )? {
            let batch = batch?;
            let columns: Vec<&[i64]> =
                schema.fields()[..7].iter().map(|field| batch.integers(field.name())).collect::<Result<_>>()?;
            for (row, time) in batch.floats("time")?.values().iter().enumerate() {
                let [contig, chunk, line, pair, first, last, point] =
                    std::array::from_fn(|column| columns[column][row]);
                if let Some(((contig, chunk), logs)) = open.take_if(|(at, _)| *at != (contig, chunk)) {
                    sink.write(chrom(contig), chunk, logs)?;
                }
                let logs = &mut open.get_or_insert_with(|| ((contig, chunk), sink.blank())).1[pair as usize / LANES];
                for log in
                    logs[first as usize..=last as usize].iter_mut().map(|lanes| &mut lanes.0[pair as usize % LANES])
                {
                    // Of several positions in one locus, the file's first stands.
                    if log.is_nan() {
                        *log = time.ln() as f32;
                    } else if point == 0 && *log != time.ln() as f32 {
                        return Err(Error::at_line(
                            &name,
                            line as u64,
                            "an earlier row gives this pair another time here",
                            "tell the haplotypes apart with copy_a and copy_b",
                        ));
                    }
                }
            }
        }
        open.map_or(Ok(()), |((contig, chunk), logs)| sink.write(chrom(contig), chunk, logs))?;
        Self::close(sink)
    }
}

/// The nodes of each of the lake's samples: by the `listed` names, by the file's own, or else in the lake's order.
fn sample_nodes(sequence: &TreeSequence, file: &str, listed: Option<&str>, cohort: &Cohort) -> Result<Vec<Vec<u32>>> {
    let in_lake = || cohort.samples.iter().map(|sample| sample.name.as_str());
    let own: Option<Vec<&str>> = sequence.individuals.iter().map(|(name, _)| name.as_deref()).collect();
    let listed = listed.map(|text| text.split(['\n', '\r']).map(str::trim).filter(|name| !name.is_empty()).collect());
    let names: Vec<&str> = listed.or(own.filter(|own| !own.is_empty())).unwrap_or_else(|| in_lake().collect());
    let mut groups: Vec<&[u32]> = sequence.individuals.iter().map(|(_, nodes)| nodes.as_slice()).collect();
    // Relate and SINGER give only nodes, each sample's two together.
    if groups.is_empty() || (groups.len() == 2 * names.len() && groups.iter().all(|nodes| nodes.len() == 1)) {
        groups = sequence.samples.chunks(if sequence.samples.len() == names.len() { 1 } else { 2 }).collect();
    }
    let help = "list its individuals' names in order, one a line, with --trees-samples";
    if groups.len() != names.len() {
        return Err(Error::in_file(
            file,
            format!("it has {} individuals for {} names", groups.len(), names.len()),
            help,
        ));
    }
    let by_name: HashMap<&str, &[u32]> = names.iter().copied().zip(groups).collect();
    if by_name.len() < names.len() || in_lake().all(|name| !by_name.contains_key(name)) {
        return Err(Error::in_file(
            file,
            format!("its individuals, {}, repeat or are not the lake's samples", some_of(&names)),
            help,
        ));
    }
    Ok(in_lake().map(|name| by_name.get(name).map_or(Vec::new(), |nodes| nodes.to_vec())).collect())
}
