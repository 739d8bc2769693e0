//! The populations and sites that an analysis uses, and the plan that reads them.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::RecordBatch;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::filter::{SiteFilter, Thresholds};
use super::survey::Survey;
use crate::error::require;
use crate::flow::{Emit, Operator, OperatorExec, Plan, each_batch, in_order, source};
use crate::import::typed::{read_bed, read_unmappable};
use crate::lake::{Cohort, Contig, ContigIndex, Lake, Part, StoredFile, fingerprint};
use crate::region::{Intervals, MAX_POSITION, Mask, Region};
use crate::sites::Alleles;
use crate::table::{Columns, Table};
use crate::{Result, Session};

/// Small scaffolds are bundled into partitions of at least this many sites.
const PARTITION_SITES: usize = 50_000;

/// The options that all analyses share. Sites whose FILTER is neither PASS nor `.` are always left out.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Sites and populations")]
pub struct SelectionOptions {
    /// Use only these populations
    #[arg(long, value_name = "A,B")]
    pub populations: Vec<String>,
    /// Use only this chromosome, or part of one
    #[arg(long, value_name = "CHROM[:FROM-TO]")]
    pub region: Option<Region>,
    /// Leave out the intervals of this BED file; may be repeated
    #[arg(long, value_name = "BED")]
    pub mask: Vec<PathBuf>,
    /// Leave out the 100-kb tiles whose mean score in this bedGraph is under 0.9
    #[arg(long, value_name = "BEDGRAPH")]
    pub mappability: Option<PathBuf>,
    /// Leave out indels, and what lies within this many bases of one; the TSel paper uses 10
    #[arg(long, value_name = "BASES")]
    pub indel_distance: Option<u32>,
    #[command(flatten)]
    pub thresholds: Thresholds,
    /// Store the result under this label, beside others; the views show `default`
    #[arg(long, value_name = "LABEL")]
    pub run: Option<String>,
}

impl SelectionOptions {
    /// The chosen populations in the cohort's order. It also checks the options that need no data.
    pub(super) fn choose_populations(&self, cohort: &Cohort) -> Result<Vec<usize>> {
        require!(self.run.as_deref() != Some(""), "--run needs a label");
        self.thresholds.validate()?;
        let named: Vec<Vec<usize>> =
            self.populations.iter().map(|list| cohort.parse_list(list)).collect::<Result<_>>()?;
        let chosen = |population: &usize| named.is_empty() || named.iter().any(|list| list.contains(population));
        Ok((0..cohort.populations.len()).filter(chosen).collect())
    }

    /// Each mask with the name of its filter. It also checks the region.
    pub(super) fn read_masks(&self, contigs: &ContigIndex) -> Result<Vec<(&'static str, Mask)>> {
        self.region.iter().try_for_each(|region| contigs.check_region(region))?;
        let beds = self.mask.iter().map(|path| Ok(("mask", read_bed(path, contigs)?)));
        beds.chain(self.mappability.iter().map(|path| Ok(("mappability", read_unmappable(path, contigs)?)))).collect()
    }
}

/// Rows of a stored part.
type Piece = (usize, Range<usize>);

/// How sites are divided into units.
#[derive(Clone, Copy, Debug)]
pub(super) enum Cut {
    /// Whole chromosomes, for an operator that looks along them.
    Chromosomes,
    /// Row groups, for one that takes each site alone.
    Slices,
}

#[derive(Debug)]
pub struct Selection {
    pub cohort: Arc<Cohort>,
    /// The chosen populations, in the lake's order.
    pub populations: Vec<usize>,
    pub contigs: ContigIndex,
    pub run: String,
    pub(super) parts: Vec<Part>,
    files: Arc<Vec<StoredFile>>,
    partitions: Vec<Vec<Piece>>,
    filter: SiteFilter,
    /// The filter of the latest plan, which holds its counts.
    latest: Mutex<Arc<SiteFilter>>,
    description: Value,
    pub(super) survey: OnceLock<Arc<Survey>>,
}

impl Selection {
    pub fn new(session: &Session, lake: &Lake, options: &SelectionOptions) -> Result<Self> {
        let (cohort, contigs) = (Arc::new(lake.manifest().cohort.clone()), lake.contigs()?);
        let (populations, mut masks) = (options.choose_populations(&cohort)?, options.read_masks(&contigs)?);
        let run = options.run.clone().unwrap_or("default".into());
        let description = json!({
            "region": options.region,
            "masks": masks.iter().map(|(kind, mask)| format!("{kind} {}", fingerprint(mask))).collect::<Vec<_>>(),
            "indel_distance": options.indel_distance,
            "thresholds": options.thresholds,
        });
        let files: Vec<StoredFile> =
            lake.names(Table::Sites).iter().map(|name| lake.stored(name)).collect::<Result<_>>()?;
        let partitions = partitions(&contigs, &files, options.region.as_ref())?;
        let filter =
            SiteFilter::new(cohort.clone(), populations.clone(), options.region.clone(), options.thresholds.clone());
        let (files, latest) = (Arc::new(files), Mutex::new(Arc::new(filter.clone())));
        let mut selection = Self {
            cohort,
            populations,
            contigs,
            run,
            parts: lake.manifest().parts.clone(),
            files,
            partitions,
            filter,
            latest,
            description,
            survey: OnceLock::new(),
        };
        if let Some(distance) = options.indel_distance {
            masks.push(("indel_distance", selection.near_indels(session, distance.into())?));
        }
        selection.filter.masks = Arc::new(masks);
        Ok(selection)
    }

    /// What decides the sites. For an analysis of one population, the others matter only through pooled thresholds.
    pub(super) fn describe(&self, one_population: bool) -> Value {
        let mut description = self.description.clone();
        if !one_population || self.filter.thresholds.pools_populations() {
            description["populations"] = json!(self.names());
        }
        description
    }

    /// Also selects the sites whose FILTER failed, which no analysis uses.
    pub(crate) fn include_failed(&mut self) {
        self.filter.include_failed = true;
    }

    /// The names of the chosen populations.
    pub fn names(&self) -> Vec<&str> {
        self.populations.iter().map(|&population| self.cohort.populations[population].as_str()).collect()
    }

    /// The rows that a plan reads.
    pub fn rows(&self) -> u64 {
        self.partitions.iter().flatten().map(|(_, rows)| rows.len() as u64).sum()
    }

    /// The sites that each filter removed from the latest plan.
    pub(super) fn removed(&self) -> Value {
        self.latest.lock().map_or(Value::Null, |filter| json!(filter.removed()))
    }

    /// What the region and the masks leave out of a chromosome.
    pub(super) fn excluded(&self, chrom: &str) -> Intervals {
        let outside =
            self.filter.region.iter().flat_map(|region| [(0, region.start - 1), (region.end + 1, MAX_POSITION)]);
        self.filter
            .masks
            .iter()
            .filter_map(|(_, mask)| mask.get(chrom))
            .flat_map(Intervals::iter)
            .chain(outside)
            .collect()
    }

    /// Each chromosome of the region, with the bases that its sites there can span.
    pub(super) fn extents(&self) -> impl Iterator<Item = (&Contig, i64)> {
        let region = self.filter.region.as_ref();
        self.contigs.contigs.iter().filter(move |contig| region.is_none_or(|region| region.chrom == contig.name)).map(
            move |contig| {
                let bases = contig.spans[contig.spans.len() - 1].last_pos - contig.spans[0].first_pos;
                (contig, region.map_or(bases, |region| bases.min(region.end - region.start)))
            },
        )
    }

    /// The rows of each unit. There is at least one.
    pub(super) fn cut(&self, cut: Cut) -> Vec<Vec<Piece>> {
        let slices = self
            .partitions
            .iter()
            .flatten()
            .flat_map(|(part, rows)| self.files[*part].slices(rows.clone()).map(|rows| vec![(*part, rows)]));
        match cut {
            Cut::Slices if self.rows() > 0 => slices.collect(),
            _ => self.partitions.clone(),
        }
    }

    /// A filter whose counts start at 0, and which [`Self::removed`] reports.
    pub(super) fn restart_counts(&self) -> Arc<SiteFilter> {
        let filter = Arc::new(self.filter.restarted());
        if let Ok(mut latest) = self.latest.lock() {
            *latest = filter.clone();
        }
        filter
    }

    /// These columns, and perhaps others, of the sites that pass. `progress` advances to [`Self::rows`].
    pub fn plan(&self, columns: &[&str], progress: &ProgressBar) -> Result<Plan> {
        let filter = self.restart_counts();
        let stored = self.stored(self.partitions.clone(), &[columns, &filter.columns()].concat(), progress)?;
        Ok(OperatorExec::plan(filter, stored))
    }

    /// As [`Self::plan`] for some rows, with a filter that counts for those alone.
    pub(super) fn plan_of(
        &self,
        partitions: Vec<Vec<Piece>>,
        columns: &[&str],
        progress: &ProgressBar,
    ) -> Result<(Plan, Arc<SiteFilter>)> {
        let filter = Arc::new(self.filter.restarted());
        let stored = self.stored(partitions, &[columns, &filter.columns()].concat(), progress)?;
        Ok((OperatorExec::plan(filter.clone(), stored), filter))
    }

    /// Reads and maps the batches of the sites that pass in parallel, and gives the results to `consume` in order.
    pub(super) fn map_batches<T: Send>(
        &self,
        session: &Session,
        columns: &[&str],
        progress: &ProgressBar,
        map: impl Fn(RecordBatch) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let filter = self.restart_counts();
        let columns = [columns, &filter.columns()].concat();
        let slice = |(part, rows): &Piece| {
            progress.inc(rows.len() as u64);
            self.files[*part]
                .read(&columns, rows.clone())?
                .map(|batch| map(filter.apply(&batch?)?))
                .collect::<Result<Vec<T>>>()
        };
        in_order(&self.cut(Cut::Slices).concat(), session.width(), slice, |results| {
            results.into_iter().try_for_each(&mut consume)
        })
    }

    /// An operator over the sites that pass.
    pub fn through(&self, operator: impl Operator, progress: &ProgressBar) -> Result<Plan> {
        let input = self.plan(&operator.columns(), progress)?;
        Ok(OperatorExec::plan(Arc::new(operator), input))
    }

    fn stored(&self, partitions: Vec<Vec<Piece>>, columns: &[&str], progress: &ProgressBar) -> Result<Plan> {
        let all = Table::Sites.schema();
        let indices: Vec<usize> =
            (0..all.fields().len()).filter(|&i| columns.contains(&all.field(i).name().as_str())).collect();
        let schema = Arc::new(all.project(&indices)?);
        let (files, count, progress, fields) =
            (self.files.clone(), partitions.len(), progress.clone(), schema.fields().clone());
        let read = move |partition: usize, emit: Emit| {
            let columns: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
            for (part, rows) in &partitions[partition] {
                for batch in files[*part].read(&columns, rows.clone())? {
                    let batch = batch?;
                    progress.inc(batch.num_rows() as u64);
                    emit(batch)?;
                }
            }
            Ok(())
        };
        source(schema, count, Arc::new(read))
    }

    /// The bases of every indel record, whatever its FILTER, with `distance` more on each side.
    fn near_indels(&self, session: &Session, distance: i64) -> Result<Mask> {
        let mut intervals: std::collections::BTreeMap<String, Vec<(i64, i64)>> = Default::default();
        each_batch(
            session,
            &self.stored(self.partitions.clone(), &["chrom", "pos", "ref", "alt"], &ProgressBar::hidden())?,
            |batch| {
                let (alleles, chroms, positions, references) =
                    (Alleles::new(batch)?, batch.texts("chrom")?, batch.integers("pos")?, batch.texts("ref")?);
                for row in (0..batch.num_rows()).filter(|&row| alleles.is_indel(row)) {
                    let end = positions[row] + i64::from(references.value_length(row)) - 1;
                    intervals
                        .entry(chroms.value(row).into())
                        .or_default()
                        .push((positions[row] - distance, end + distance));
                }
                Ok(())
            },
        )?;
        Ok(intervals.into_iter().map(|(chrom, intervals)| (chrom, intervals.into_iter().collect())).collect())
    }
}

/// Whole chromosomes, grouped by the data alone so that no result can depend on the number of threads.
fn partitions(contigs: &ContigIndex, files: &[StoredFile], region: Option<&Region>) -> Result<Vec<Vec<Piece>>> {
    let (mut partitions, mut sites) = (vec![Vec::<Piece>::new()], 0);
    for contig in contigs.contigs.iter().filter(|contig| region.is_none_or(|region| region.chrom == contig.name)) {
        if sites >= PARTITION_SITES {
            partitions.push(Vec::new());
            sites = 0;
        }
        sites += contig.sites();
        let last = partitions.len() - 1;
        for span in &contig.spans {
            let rows = region.map_or(Ok(span.rows.clone()), |region| {
                files[span.part].narrow(span.rows.clone(), region.start, region.end)
            })?;
            match partitions[last].last_mut() {
                Some((part, held)) if *part == span.part && held.end == rows.start => held.end = rows.end,
                _ => partitions[last].push((span.part, rows)),
            }
        }
    }
    Ok(partitions)
}
