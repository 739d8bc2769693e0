//! Tells the genotype formats apart, and hands each file to its reader. No reader imports this module.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::SendableRecordBatchStream;

use super::input::Input;
use super::plink::{bed, ped, pgen};
use super::probe::Probe;
use super::reader::{Context, Header, ImportOptions, Observed, Sink};
use super::text::Text;
use super::{Format, bcf, beagle, cohort, counts, eigenstrat, genepop, hapmap, limits, ms, structure, sync, vcf, zarr};
use crate::flow::{Emit, produce};
use crate::lake::{Cohort, fingerprint};
use crate::sites::Layout;
use crate::table::{Table, assemble, integers};
use crate::{Error, Result, Session};

/// A genotype file whose header has been read. It holds nothing open.
#[derive(Clone, Debug)]
pub(super) struct GenotypeFile {
    pub input: Input,
    pub format: Format,
    pub header: Header,
}

impl GenotypeFile {
    pub fn open(input: Input, options: &ImportOptions) -> Result<Self> {
        let format = options.format.map_or_else(|| detect(&input), Ok)?;
        let header = match format {
            Format::Vcf => vcf::header(&input),
            Format::Bcf => bcf::header(&input),
            Format::Plink => bed::header(&input),
            Format::Pgen => pgen::header(&input),
            Format::Ped => ped::header(&input),
            Format::Zarr => zarr::header(&input),
            Format::Eigenstrat => eigenstrat::header(&input),
            Format::Hapmap => hapmap::header(&input),
            Format::Structure => structure::header(&input, options),
            Format::Genepop => genepop::header(&input),
            Format::Ms => ms::header(&input),
            Format::Baypass | Format::Bayenv => counts::header(&input, format),
            Format::Sync => sync::header(&input),
            Format::Beagle => beagle::header(&input),
        }?;
        if header.samples.len() > limits::SAMPLES {
            return Err(Error::in_file(
                &input.name,
                format!("there are more than {} samples", limits::SAMPLES),
                "import a subset",
            ));
        }
        let mut seen = HashSet::new();
        if let Some(name) = header.names().find(|&name| !seen.insert(name)) {
            return Err(Error::in_file(
                &input.name,
                format!("two samples are named {name:?}"),
                "give each sample a name of its own",
            ));
        }
        Ok(Self { input, format, header })
    }

    /// Of its content, with that of its companions.
    pub fn digest(&self) -> Result<String> {
        let input = &self.input;
        let with = |companions: Vec<Input>| std::iter::once(input.clone()).chain(companions).collect();
        let files: Vec<Input> = match self.format {
            Format::Plink => with(bed::companions(input)?),
            Format::Pgen => with(pgen::companions(input)?),
            Format::Ped => with(ped::companions(input)?),
            Format::Eigenstrat => with(eigenstrat::companions(input)?),
            Format::Zarr if input.folder().is_some() => zarr::files(input)?,
            _ => return input.digest(),
        };
        Ok(fingerprint(&files.iter().map(Input::digest).collect::<Result<Vec<_>>>()?))
    }

    /// Adds what its first records show, if the format can hold likelihoods or reads beside its calls.
    pub fn probe(&self, probe: Probe) -> Result<Probe> {
        let (layout, options) = (&Layout::of_counts(0, Vec::new()), &ImportOptions::default());
        let context = Context { layout, options, mean_depths: &[], unplaced_before: 0 };
        match self.format {
            Format::Vcf => vcf::probe(&self.input, context, probe),
            Format::Bcf => bcf::probe(&self.input, context, probe),
            Format::Zarr => zarr::probe(&self.input, context, probe),
            _ => Ok(probe),
        }
    }

    /// Emits the file's sites in its own order, numbered from `first_site`.
    pub fn read(&self, context: Context, mut first_site: i64, observed: &mut Observed, emit: Emit) -> Result<()> {
        let mut number = |batch: RecordBatch| {
            let sites = first_site..first_site + batch.num_rows() as i64;
            first_site = sites.end;
            emit(assemble(Table::Sites.schema(), &batch, &[("site", integers(sites))])?)
        };
        let mut sink = Sink::new(context, &mut number);
        match self.format {
            Format::Vcf => vcf::read(&self.input, &mut sink, observed),
            Format::Bcf => bcf::read(&self.input, &mut sink, observed),
            Format::Plink => bed::read(&self.input, &mut sink, observed),
            Format::Pgen => pgen::read(&self.input, &mut sink, observed),
            Format::Ped => ped::read(&self.input, &mut sink, observed),
            Format::Zarr => zarr::read(&self.input, &mut sink, observed),
            Format::Eigenstrat => eigenstrat::read(&self.input, &mut sink, observed),
            Format::Hapmap => hapmap::read(&self.input, &mut sink, observed),
            Format::Structure => structure::read(&self.input, &mut sink, observed),
            Format::Genepop => genepop::read(&self.input, &mut sink),
            Format::Ms => ms::read(&self.input, &mut sink),
            Format::Baypass | Format::Bayenv => counts::read(&self.input, self.format, &mut sink),
            Format::Sync => sync::read(&self.input, &mut sink, observed),
            Format::Beagle => beagle::read(&self.input, &mut sink, observed),
        }?;
        sink.finish()
    }

    /// Each sample's summed depth and number of calls, over the calls that pass the other filters.
    pub fn depths(&self, options: &ImportOptions) -> Result<Vec<[f64; 2]>> {
        let samples = self.header.samples.len();
        let mut observed = Observed::measuring(samples);
        let layout = Layout::new(samples, &[], (0..samples).collect());
        self.read(
            Context { layout: &layout, options, mean_depths: &[], unplaced_before: 0 },
            0,
            &mut observed,
            &mut |_| Ok(()),
        )?;
        Ok(observed.removed.depths)
    }
}

/// Files that describe the genotypes of another, and that one's extension.
const COMPANIONS: [(&[&str], &str); 4] =
    [(&["bim", "fam"], "bed"), (&["pvar", "psam", "pgi"], "pgen"), (&["map"], "ped"), (&["snp", "ind"], "geno")];

/// By content, wherever that can tell.
fn detect(input: &Input) -> Result<Format> {
    if input.folder().is_some_and(zarr::is_store) {
        return Ok(Format::Zarr);
    }
    let named = |extensions: &[&str]| extensions.iter().any(|extension| input.has_extension(extension));
    let refuse = |problem: &str, help: &str| Err(Error::in_file(&input.name, problem, help));
    if let Some((_, main)) = COMPANIONS.iter().find(|(extensions, _)| named(extensions)) {
        let help = format!("name the .{main} file alone; the others are found beside it");
        return refuse("this file describes genotypes, and holds none", &help);
    }
    let mut text = Text::open(input)?;
    match text.peek()? {
        [b'B', b'C', b'F', 2, ..] => return Ok(Format::Bcf),
        [0x6c, 0x1b, 0 | 1, ..] => return Ok(Format::Plink),
        [0x6c, 0x1b, ..] => return Ok(Format::Pgen),
        [b'P', b'K', 3, 4, ..] => return Ok(Format::Zarr),
        start if eigenstrat::is_packed(start) => return Ok(Format::Eigenstrat),
        _ => {}
    }
    let start = String::from_utf8_lossy(text.decoded().peek()?).to_lowercase();
    let lines = || start.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty());
    let Some(first) = lines().next() else { return refuse("the file is empty", "check the step that made it") };

    if lines().filter(|line| !line.starts_with('#')).take(3).any(sync::is_record) || named(&["sync"]) {
        Ok(Format::Sync)
    } else if beagle::is_header(first.as_bytes()) || named(&["beagle"]) {
        Ok(Format::Beagle)
    } else if first.starts_with("##fileformat=vcf") || lines().any(|line| line.starts_with("#chrom")) || named(&["vcf"])
    {
        Ok(Format::Vcf)
    } else if lines().any(|line| line.starts_with("segsites:")) {
        Ok(Format::Ms)
    } else if lines().take(hapmap::LINES_BEFORE).any(|line| hapmap::is_header(line.as_bytes()))
        || named(&["hmp", "hmp.txt"])
    {
        Ok(Format::Hapmap)
    } else if named(&["ped"]) {
        Ok(Format::Ped)
    } else if named(&["str", "stru", "structure", "strct_in", "ustr"]) {
        Ok(Format::Structure)
    } else if eigenstrat::is_row(first) && first.len() > 1
        || named(&["geno", "ancestrymapgeno"]) && eigenstrat::companions(input).is_ok()
    {
        Ok(Format::Eigenstrat)
    } else if named(&["gen", "genepop"]) || lines().skip(1).any(genepop::opens_population) {
        Ok(Format::Genepop)
    } else if named(&["geno", "baypass"]) {
        Ok(Format::Baypass)
    } else if named(&["bayenv"]) {
        Ok(Format::Bayenv)
    } else if structure::has_paired_lines(lines()) {
        Ok(Format::Structure)
    } else if !first.split_whitespace().all(|word| word.parse::<u32>().is_ok()) {
        refuse(
            "this is not a genotype format that can be read",
            "`sweeplake import --help` lists the formats, and --format names one",
        )
    } else if first.split_whitespace().count() % 2 == 1 {
        Ok(Format::Bayenv)
    } else {
        refuse(
            "these counts could be BayPass's (one line a SNP) or Bayenv's (two)",
            "add --format baypass or --format bayenv",
        )
    }
}

/// Streams a genotype file as batches of the `sites` table, in the file's order and with no lake.
pub fn stream(
    session: &Session,
    path: &Path,
    popmap: Option<&Path>,
    options: ImportOptions,
) -> Result<(Cohort, SendableRecordBatchStream)> {
    options.calls.validate()?;
    let scratch = Arc::new(tempfile::tempdir()?);
    let file = GenotypeFile::open(Input::locate(session, path, scratch.path())?, &options)?;
    let cohort = cohort::extend(session, &Cohort::default(), std::slice::from_ref(&file), popmap, &options)?;
    let layout = cohort.layout(file.header.names());
    let _runtime = session.handle().enter();
    let sites = produce(Table::Sites.schema(), move |emit| {
        let _scratch = scratch;
        let depths = if options.calls.relative_depth.is_some() { file.depths(&options)? } else { Vec::new() };
        let mean_depths: Vec<f64> = depths.iter().map(|[sum, calls]| sum / calls).collect();
        let context = Context { layout: &layout, options: &options, mean_depths: &mean_depths, unplaced_before: 0 };
        file.read(context, 0, &mut Observed::default(), emit)
    });
    Ok((cohort, sites))
}
