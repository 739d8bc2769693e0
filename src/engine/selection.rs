//! The populations and sites that a scan uses, and the one reader of them.

mod reader;
mod region;
mod samples;

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::filter::{SiteCounts, SiteFilter, Thresholds};
use super::{Cut, Selects, StudyOptions, Survey};
use crate::error::require;
use crate::flow::{Emit, Operator, OperatorExec, Plan, in_order, source};
use crate::import::typed::{read_bed, read_unmappable};
use crate::lake::{Cohort, Contig, ContigIndex, DEFAULT_RUN, Lake, Manifest, Part, StoredFile, fingerprint};
use crate::region::{Intervals, MAX_POSITION, Mask, Region};
use crate::sites::{Alleles, Inheritance};
use crate::table::{Columns, Table};
use crate::{Result, Session};
pub(super) use reader::Piece;
use reader::{Filtered, Reader};
use samples::Samples;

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
    /// Stop using these of the options that the lake remembers, such as mask or min-maf, or `all`; `info` lists them
    #[arg(long, value_name = "OPTIONS", value_delimiter = ',')]
    pub forget: Vec<String>,
}

impl SelectionOptions {
    /// With the study's masks and filters wherever these have none.
    pub(super) fn with_remembered(&self, study: &StudyOptions) -> Result<Self> {
        Ok(Self {
            mask: study.files("mask", &self.mask)?,
            mappability: study.file("mappability", self.mappability.as_ref())?,
            indel_distance: study.value("indel-distance", self.indel_distance)?,
            thresholds: Thresholds {
                min_maf: study.value("min-maf", self.thresholds.min_maf)?,
                max_missing: study.value("max-missing", self.thresholds.max_missing)?,
                min_qual: study.value("min-qual", self.thresholds.min_qual)?,
            },
            ..self.clone()
        })
    }

    /// The chosen populations in the cohort's order. It also checks the options that need no data.
    pub(crate) fn choose_populations(&self, cohort: &Cohort) -> Result<Vec<usize>> {
        require!(self.run.as_deref() != Some(""), "--run needs a label");
        self.thresholds.validate()?;
        let named: Vec<Vec<usize>> =
            self.populations.iter().map(|list| cohort.parse_list(list)).collect::<Result<_>>()?;
        let chosen = |population: &usize| named.is_empty() || named.iter().any(|list| list.contains(population));
        Ok((0..cohort.populations.len()).filter(chosen).collect())
    }

    /// Each mask with the name of its filter. It also checks the region.
    pub(crate) fn read_masks(&self, contigs: &ContigIndex) -> Result<Vec<(&'static str, Mask)>> {
        self.region.iter().try_for_each(|region| contigs.check_region(region))?;
        let beds = self.mask.iter().map(|path| Ok(("mask", read_bed(path, contigs)?)));
        beds.chain(self.mappability.iter().map(|path| Ok(("mappability", read_unmappable(path, contigs)?)))).collect()
    }
}

/// The chosen populations and sites of a lake.
#[derive(Debug)]
pub struct Selection {
    /// The samples that the sample check excludes have no population here.
    pub cohort: Arc<Cohort>,
    /// The chosen populations, in the lake's order.
    pub populations: Vec<usize>,
    pub contigs: ContigIndex,
    pub run: String,
    pub(super) parts: Vec<Part>,
    partitions: Vec<Vec<Piece>>,
    reader: Reader,
    samples: Samples,
    inheritance: Vec<Inheritance>,
    /// What decides the sites, but for the populations.
    description: Value,
    /// From the first whole pass.
    counts: OnceLock<SiteCounts>,
    said: Mutex<HashSet<String>>,
    /// One for each [`super::Coverage`].
    pub(super) surveys: [OnceLock<Survey>; 3],
    /// Held while one is taken, so that populations that run side by side do not each take it.
    pub(super) surveying: Mutex<()>,
}

impl Selection {
    /// As analyses take the lake: without what the sample check has marked, and with one copy of each inbred sample.
    pub fn new(session: &Session, lake: &Lake, options: &SelectionOptions) -> Result<Self> {
        let mut selection = Self::as_stored(session, lake, options)?;
        selection.find_one_copy(session)?;
        selection.apply(lake.manifest().marks.clone());
        Ok(selection)
    }

    /// With every sample and call as it was imported.
    pub fn as_stored(session: &Session, lake: &Lake, options: &SelectionOptions) -> Result<Self> {
        let (cohort, contigs) = (Arc::new(lake.manifest().cohort.clone()), lake.contigs()?);
        let (populations, mut masks) = (options.choose_populations(&cohort)?, options.read_masks(&contigs)?);
        let run = options.run.clone().unwrap_or(DEFAULT_RUN.into());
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
        let mut selection = Self {
            samples: Samples::new(cohort.clone(), populations.clone()),
            inheritance: samples::inheritance(&contigs, &files)?,
            cohort,
            populations,
            contigs,
            run,
            parts: lake.manifest().parts.clone(),
            partitions,
            reader: Reader { files: Arc::new(files), filter, recount: None },
            description,
            counts: OnceLock::new(),
            said: Mutex::default(),
            surveys: Default::default(),
            surveying: Mutex::default(),
        };
        if let Some(distance) = options.indel_distance {
            masks.push(("indel_distance", selection.near_indels(session, distance.into())?));
        }
        selection.reader.filter.masks = Arc::new(masks);
        Ok(selection)
    }

    /// Whether the lake still has the genotypes and the grouping that it was made from.
    pub(super) fn is_of(&self, manifest: &Manifest) -> bool {
        manifest.parts == self.parts && manifest.cohort == *self.samples.stored
    }

    /// What decides a scan's sites. For a result of one population, the others matter only through pooled thresholds.
    pub(super) fn describe(&self, selects: Selects, one_population: bool) -> Value {
        let mut description = self.description.clone();
        match selects {
            Selects::Nothing => return Value::Null,
            Selects::Places => description["thresholds"] = json!(Thresholds::default()),
            Selects::Sites => {}
        }
        if !one_population || (selects == Selects::Sites && self.pools_populations()) {
            description["populations"] = json!(self.names());
        }
        description
    }

    /// As [`Self::describe`], with whatever changes the samples of this population's result.
    pub(super) fn describe_result(&self, selects: Selects, population: Option<usize>) -> Value {
        let mut description = self.describe(selects, population.is_some());
        let alone = population.filter(|_| description["populations"].is_null());
        if let Some(samples) = self.describe_samples(alone).filter(|_| selects != Selects::Nothing) {
            description["samples"] = samples;
        }
        description
    }

    pub(super) fn pools_populations(&self) -> bool {
        self.reader.filter.thresholds.pools_populations()
    }

    pub fn region(&self) -> Option<&Region> {
        self.reader.filter.region.as_ref()
    }

    /// Whether a position is in the region and in no mask.
    pub fn covers(&self, chrom: &str, pos: i64) -> bool {
        let is_masked = |(_, mask): &(_, Mask)| mask.get(chrom).is_some_and(|intervals| intervals.contains(pos));
        self.region().is_none_or(|region| region.contains(chrom, pos))
            && !self.reader.filter.masks.iter().any(is_masked)
    }

    pub(crate) fn notice_once(&self, session: &Session, message: String) {
        if self.said.lock().unwrap_or_else(PoisonError::into_inner).insert(message.clone()) {
            session.notice(message);
        }
    }

    /// Also selects the sites whose FILTER failed, which no analysis uses.
    pub(crate) fn include_failed(&mut self) {
        self.reader.filter.include_failed = true;
    }

    /// The names of the chosen populations.
    pub fn names(&self) -> Vec<&str> {
        self.populations.iter().map(|&population| self.cohort.populations[population].as_str()).collect()
    }

    /// The rows that a pass reads.
    pub fn rows(&self) -> u64 {
        self.partitions.iter().flatten().map(|piece| piece.rows.len() as u64).sum()
    }

    /// The sites that pass and those that each filter removes, once all have been read.
    pub fn counts(&self) -> Option<&SiteCounts> {
        self.counts.get()
    }

    pub(super) fn note_counts(&self, counts: SiteCounts) {
        self.counts.get_or_init(|| counts);
    }

    /// What the region and the masks leave out of a chromosome.
    pub fn excluded(&self, chrom: &str) -> Intervals {
        let outside =
            self.reader.filter.region.iter().flat_map(|region| [(0, region.start - 1), (region.end + 1, MAX_POSITION)]);
        self.reader
            .filter
            .masks
            .iter()
            .filter_map(|(_, mask)| mask.get(chrom))
            .flat_map(Intervals::iter)
            .chain(outside)
            .collect()
    }

    /// Each chromosome of the region, with the bases that its sites there can span.
    pub fn extents(&self) -> impl Iterator<Item = (&Contig, i64)> {
        let region = self.region();
        self.contigs.contigs.iter().filter(move |contig| region.is_none_or(|region| region.chrom == contig.name)).map(
            move |contig| {
                let bases = contig.spans[contig.spans.len() - 1].last_pos - contig.spans[0].first_pos;
                (contig, region.map_or(bases, |region| bases.min(region.end - region.start)))
            },
        )
    }

    /// The rows of each unit. There is at least one.
    pub(super) fn cut(&self, cut: Cut) -> Vec<Vec<Piece>> {
        let slices = |Piece { part, rows }: &Piece| {
            let part = *part;
            self.reader.files[part].slices(rows.clone()).map(move |rows| vec![Piece { part, rows }])
        };
        match cut {
            Cut::Slices if self.rows() > 0 => self.partitions.iter().flatten().flat_map(slices).collect(),
            _ => self.partitions.clone(),
        }
    }

    pub(super) fn batches(&self, pieces: Vec<Piece>, columns: &[&str], bars: Vec<ProgressBar>) -> Filtered {
        self.reader.batches(pieces, columns, bars)
    }

    /// Reads these columns of the sites that pass, with `chrom` and `pos`. It maps the batches in parallel, and gives
    /// the results to `consume` in order. `progress` advances to [`Self::rows`].
    pub fn read<T: Send>(
        &self,
        session: &Session,
        columns: &[&str],
        progress: &ProgressBar,
        map: impl Fn(RecordBatch) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        self.read_slices(session, &self.cut(Cut::Slices), columns, progress, map, consume)
            .map(|total| self.note_counts(total))
    }

    pub(super) fn read_slices<T: Send>(
        &self,
        session: &Session,
        slices: &[Vec<Piece>],
        columns: &[&str],
        progress: &ProgressBar,
        map: impl Fn(RecordBatch) -> Result<T> + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<SiteCounts> {
        let slice = |pieces: &Vec<Piece>| {
            session.check_cancelled()?;
            let batches = self.batches(pieces.clone(), columns, vec![progress.clone()]);
            batches.map(|batch| batch.and_then(|(batch, counts)| Ok((map(batch)?, counts)))).collect::<Result<Vec<_>>>()
        };
        let mut total = SiteCounts::default();
        in_order(slices, session.width(), slice, |results| {
            results.into_iter().try_for_each(|(result, counts)| {
                total.add(&counts);
                consume(result)
            })
        })?;
        Ok(total)
    }

    /// These columns, and perhaps others, of the sites that pass, as a DataFusion plan with whole chromosomes in each
    /// partition.
    pub fn plan(&self, columns: &[&str], progress: &ProgressBar) -> Result<Plan> {
        let names = self.reader.columns(columns);
        let all = Table::Sites.schema();
        let schema = all.project(&names.iter().map(|name| all.index_of(name)).collect::<Result<Vec<_>, _>>()?)?;
        let reader = self.reader.clone();
        let partitions = self.partitions.clone();
        let progress = progress.clone();
        let read = move |partition: usize, emit: Emit| {
            let columns: Vec<&str> = names.iter().map(String::as_str).collect();
            reader
                .batches(partitions[partition].clone(), &columns, vec![progress.clone()])
                .try_for_each(|batch| emit(batch?.0))
        };
        source(Arc::new(schema), self.partitions.len(), Arc::new(read))
    }

    /// An operator of your own over [`Self::plan`].
    pub fn through(&self, operator: impl Operator, progress: &ProgressBar) -> Result<Plan> {
        let input = self.plan(&operator.columns(), progress)?;
        Ok(OperatorExec::plan(Arc::new(operator), input))
    }

    /// The bases of every indel record, whatever its FILTER or place, with `distance` more on each side.
    fn near_indels(&self, session: &Session, distance: i64) -> Result<Mask> {
        let mut intervals: BTreeMap<String, Vec<(i64, i64)>> = BTreeMap::new();
        for Piece { part, rows } in self.partitions.iter().flatten() {
            for batch in self.reader.files[*part].read(&["chrom", "pos", "ref", "alt"], rows.clone())? {
                session.check_cancelled()?;
                let batch = batch?;
                let alleles = Alleles::new(&batch)?;
                let chroms = batch.texts("chrom")?;
                let positions = batch.integers("pos")?;
                let references = batch.texts("ref")?;
                for row in (0..batch.num_rows()).filter(|&row| alleles.is_indel(row)) {
                    let end = positions[row] + i64::from(references.value_length(row)) - 1;
                    intervals
                        .entry(chroms.value(row).into())
                        .or_default()
                        .push((positions[row] - distance, end + distance));
                }
            }
        }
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
                Some(held) if held.part == span.part && held.rows.end == rows.start => held.rows.end = rows.end,
                _ => partitions[last].push(Piece { part: span.part, rows }),
            }
        }
    }
    Ok(partitions)
}
