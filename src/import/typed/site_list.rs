//! Lists of sites, by ID or by position, perhaps each with a label: controls and ascertainment panels.

use std::collections::BTreeMap;
use std::path::Path;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed, xxh3_128};

use super::chromosomes::Names;
use super::columns::{CHROM, POSITION, Role};
use super::layout::Kind;
use super::numbers::{is_unfilled, whole_number};
use super::sheet::Sheet;
use crate::lake::{ContigIndex, fingerprint};
use crate::region::Mask;
use crate::table::UNPLACED;
use crate::{Error, Result};

const MAX_LABELS: usize = 100;
const MAX_SITES: usize = 50_000_000;
const ID: Role = Role(&["id", "snp snpid rsid", "marker mrk locus variant name"]);
const PANEL: Role = Role(&["panel", "ascertainment", "set group"]);

#[derive(Clone, Debug, Default)]
pub struct SiteList {
    /// The file's.
    pub name: String,
    /// In alphabetical order.
    pub labels: Vec<String>,
    /// The digest of each ID or position, and its label, sorted. Digests keep ten million sites in 160 MB.
    sites: Vec<[u64; 2]>,
    regions: Mask,
    /// Which columns were taken, if the file has others.
    pub notice: Option<String>,
}

fn position_key(chrom: &str, pos: i64) -> u64 {
    xxh3_64_with_seed(chrom.as_bytes(), pos as u64 ^ 1 << 63)
}

impl SiteList {
    /// The label of a listed site. A locus with neither ID nor position is listed by its number.
    pub fn find(&self, id: Option<&str>, chrom: &str, pos: i64) -> Option<usize> {
        let label =
            |key: u64| Some(self.sites[self.sites.binary_search_by_key(&key, |site| site[0]).ok()?][1] as usize);
        let number = (id.is_none() && chrom == UNPLACED).then(|| pos.to_string());
        // VCF joins a record's IDs with semicolons.
        let mut names = id.into_iter().flat_map(|id| id.split(';').chain([id])).chain(number.as_deref());
        names
            .find_map(|name| label(xxh3_64(name.as_bytes())))
            .or_else(|| label(position_key(chrom, pos)))
            .or_else(|| self.regions.get(chrom)?.contains(pos).then_some(0))
    }

    /// What it holds in memory.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.sites[..])
    }

    pub fn fingerprint(&self) -> String {
        fingerprint(&(&self.labels, xxh3_128(bytemuck::cast_slice(&self.sites)).to_string(), &self.regions))
    }
}

/// The columns that a table's rows use.
#[derive(Clone, Copy)]
struct Layout {
    /// Of the ID, or of the chromosome.
    name: usize,
    pos: Option<usize>,
    label: Option<usize>,
}

impl Layout {
    /// With no header, a row has just the cells that it needs.
    fn choose(sheet: &mut Sheet, labelled: bool) -> Result<Self> {
        let headed = |role: Role| (0..sheet.width).any(|column| role.is_named(sheet.heading(column)));
        let placed = headed(CHROM) && headed(POSITION);
        let usual = sheet.header.is_none().then(|| sheet.width.saturating_sub(usize::from(labelled)));
        let (name, pos) = if placed || usual == Some(2) {
            (sheet.require(CHROM, [0])?, Some(sheet.require(POSITION, [1])?))
        } else if headed(ID) || usual.is_none_or(|width| width == 1) {
            (sheet.require(ID, usual.map(|_| 0))?, None)
        } else {
            let problem = format!("the lines have {} cells", sheet.width);
            return Err(Error::in_file(sheet.name(), problem, help(labelled)));
        };
        let others: Vec<usize> =
            sheet.free().into_iter().filter(|&at| usual.is_some() || !sheet.heading(at).is_empty()).collect();
        let label = labelled.then(|| sheet.require(PANEL, others)).transpose()?;
        Ok(Self { name, pos, label })
    }
}

fn help(labelled: bool) -> &'static str {
    if labelled {
        "write an ID and a panel, or a chromosome, a position and a panel on each line; or head the columns so"
    } else {
        "write an ID, or a chromosome and a position on each line; or head the columns so; or name a BED file .bed"
    }
}

/// Each line names a site by its ID, by chromosome and position, or as `chrom:pos`, and then its label if `labelled`.
/// With a header, the columns may be in any order. A list without labels may also be a `.bed` file.
pub fn read_site_list(path: &Path, contigs: &ContigIndex, labelled: bool) -> Result<SiteList> {
    let mut list = SiteList { name: path.to_string_lossy().into(), ..SiteList::default() };
    if !labelled && list.name.to_lowercase().trim_end_matches(".gz").ends_with(".bed") {
        return Ok(SiteList { regions: super::read_bed(path, contigs)?, ..list });
    }
    let is_contig = |cell: &str| contigs.place(cell).is_some();
    let kind = Kind { roles: &[CHROM, POSITION, ID, PANEL], key: Some(&is_contig), numbers: 1, headed: false };
    let mut sheet = Sheet::open(path, kind)?;
    if sheet.rows.is_empty() {
        return Err(Error::in_file(&list.name, "it lists no site", "check that this is the right file"));
    }
    let layout = Layout::choose(&mut sheet, labelled)?;
    list.notice = sheet.choices();

    let mut names = Names::new(contigs);
    let mut placed = false;
    let mut labels = BTreeMap::<String, u64>::new();
    while let Some(row) = sheet.next_row()? {
        let fault = |problem: &str, help: &str| sheet.fault(&row, problem, help);
        let name = row.cell(layout.name);
        let label = layout.label.map_or("-", |column| row.cell(column));
        let pos = layout.pos.map(|column| whole_number(row.cell(column)));
        let uneven = sheet.header.is_none() && row.cells.len() != sheet.width;
        if is_unfilled(name) || is_unfilled(label) || pos == Some(None) || uneven {
            return Err(fault("the line does not name a site as the others do", help(labelled)));
        }
        if !labels.contains_key(label) {
            let plain = |label: &str| label.trim_matches(['.', ' ']).to_lowercase();
            if let Some(other) = labels.keys().find(|other| plain(other) == plain(label)) {
                return Err(fault(
                    &format!("the panel {label:?} is nearly the same as {other:?}"),
                    "spell them alike, or further apart",
                ));
            }
            labels.insert(label.into(), labels.len() as u64);
        }
        if labels.len() > MAX_LABELS || list.sites.len() > MAX_SITES {
            return Err(fault(
                &format!("there are more than {MAX_LABELS} panels or {MAX_SITES} sites"),
                "check that this is the right file",
            ));
        }
        let joined =
            name.rsplit_once(':').and_then(|(chrom, pos)| contigs.place(chrom).and(Some((chrom, whole_number(pos)?))));
        if let Some(pos) = pos.flatten() {
            placed = true;
            list.sites.extend(names.has(name).then(|| [position_key(name, pos), labels[label]]));
        } else {
            let keys =
                joined.map(|(chrom, pos)| position_key(chrom, pos)).into_iter().chain([xxh3_64(name.as_bytes())]);
            list.sites.extend(keys.map(|key| [key, labels[label]]));
        }
    }
    if placed {
        names.finish(&list.name)?;
    }
    let mut places = vec![0; labels.len()];
    (0..).zip(labels.values()).for_each(|(place, &label)| places[label as usize] = place);
    list.sites.iter_mut().for_each(|site| site[1] = places[site[1] as usize]);
    list.labels = labels.into_keys().collect();
    list.sites.sort_unstable();
    list.sites.dedup();
    if let Some(pair) = list.sites.windows(2).find(|pair| pair[0][0] == pair[1][0]) {
        let [first, second] = [0, 1].map(|at| &list.labels[pair[at][1] as usize]);
        return Err(Error::in_file(
            &list.name,
            format!("a site is in both the panels {first:?} and {second:?}"),
            "give each site one panel",
        ));
    }
    Ok(list)
}
