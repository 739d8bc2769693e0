//! The little that is taken from a BCF's header.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use super::values::Cursor;
use super::{DAMAGED, TOO_LONG};
use crate::import::fields::Field;
use crate::import::limits;
use crate::import::text::{Text, read_error};
use crate::import::vcf::sample_names;
use crate::{Error, Result};

/// Names by number. A header line's `IDX` gives its number, or else its order does.
#[derive(Default)]
pub(super) struct Dictionary {
    pub names: BTreeMap<i64, String>,
    pub numbers: HashMap<String, i64>,
}

impl Dictionary {
    fn add(&mut self, attributes: &str) {
        // Quoted descriptions can hold anything.
        let unquoted: String = attributes.replace("\\\\", "").replace("\\\"", "").split('"').step_by(2).collect();
        let attribute = |key: &str| {
            unquoted.trim_end().trim_end_matches('>').split(',').find_map(|pair| pair.trim().strip_prefix(key))
        };
        if let Some(name) = attribute("ID=").filter(|&name| !self.numbers.contains_key(name)) {
            let number = attribute("IDX=").and_then(|number| number.parse().ok()).unwrap_or(self.names.len() as i64);
            self.names.insert(number, name.into());
            self.numbers.insert(name.into(), number);
        }
    }
}

#[derive(Default)]
pub(super) struct Meta {
    pub samples: Vec<String>,
    pub contigs: Dictionary,
    pub keys: Dictionary,
    pub wanted: Keys,
}

/// The header's numbers for the INFO and FORMAT fields that are read.
#[derive(Default)]
pub(super) struct Keys {
    pub aa: Option<i64>,
    pub end: Option<i64>,
    pub formats: [Option<i64>; Field::KEYS.len()],
}

impl Keys {
    fn new(dictionary: &Dictionary) -> Self {
        let number = |name: &str| dictionary.numbers.get(name).copied();
        Self { aa: number("AA"), end: number("END"), formats: Field::KEYS.map(number) }
    }
}

fn read_bytes(text: &mut Text, length: usize, bytes: &mut Vec<u8>) -> Result<()> {
    if length > limits::LINE_BYTES {
        return Err(Error::in_file(&text.name, TOO_LONG, DAMAGED));
    }
    bytes.clear();
    match text.by_ref().take(length as u64).read_to_end(bytes) {
        Ok(read) if read == length => Ok(()),
        other => Err(read_error(&text.name, other.err().unwrap_or(std::io::ErrorKind::UnexpectedEof.into()))),
    }
}

pub(super) fn read_meta(text: &mut Text) -> Result<Meta> {
    let (mut bytes, mut meta) = (Vec::new(), Meta::default());
    read_bytes(text, 9, &mut bytes)?;
    let length = bytes.strip_prefix(b"BCF\x02").and_then(|rest| Cursor(&rest[1..]).word());
    let length = length.ok_or_else(|| Error::in_file(&text.name, "this is not BCF version 2", DAMAGED))?;
    read_bytes(text, length as usize, &mut bytes)?;
    meta.keys.add("ID=PASS");
    for line in bytes.split(|&byte| byte == b'\n' || byte == 0) {
        if line.starts_with(b"#CHROM") {
            meta.samples = sample_names(line).map_err(|(problem, help)| Error::in_file(&text.name, problem, help))?;
            meta.wanted = Keys::new(&meta.keys);
            return Ok(meta);
        }
        match String::from_utf8_lossy(line).split_once("=<") {
            Some(("##contig", attributes)) => meta.contigs.add(attributes),
            Some(("##FILTER" | "##INFO" | "##FORMAT", attributes)) => meta.keys.add(attributes),
            _ => {}
        }
    }
    Err(Error::in_file(&text.name, "the header has no #CHROM line", DAMAGED))
}
