//! `sql`, and its shell.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use sweeplake::export::{RowFormat, write_file, write_rows};
use sweeplake::import::typed::read_whole;
use sweeplake::table::Table;
use sweeplake::{Error, Lake, Query, Result, Session};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One statement of DataFusion SQL
    query: Option<String>,
    /// Read the statement from a file
    #[arg(short, long, value_name = "FILE", conflicts_with = "query")]
    file: Option<PathBuf>,
    /// [default: by the extension of --output, or else table]
    #[arg(long, value_enum)]
    format: Option<RowFormat>,
    /// Write the rows to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(session: &Session, root: &Path, args: &Args) -> Result<()> {
    let query = Query::new(session, &Lake::open(root)?)?;
    let by_name =
        || RowFormat::from_str(args.output.as_ref()?.to_str()?.trim_end_matches(".gz").rsplit('.').next()?, true).ok();
    let format = args.format.or_else(by_name).unwrap_or_default();
    if format == RowFormat::Parquet && args.output.is_none() && std::io::stdout().is_terminal() {
        return Err(Error::Invalid("Parquet is not text; name a file with --output".into()));
    }
    let execute = |sql: &str| {
        let (schema, batches) = query.run(sql)?;
        write_file(args.output.as_deref(), |out| write_rows(format, schema, batches, out))
    };
    match (&args.query, &args.file) {
        (Some(sql), _) => execute(sql),
        (_, Some(path)) => execute(&read_whole(path)?),
        _ if std::io::stdin().is_terminal() => shell(execute),
        _ => {
            let mut sql = String::new();
            std::io::stdin().read_to_string(&mut sql)?;
            execute(&sql)
        }
    }
}

/// Whether the text ends with a semicolon that is not in a string or a comment.
fn is_complete(sql: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize().unwrap_or_default();
    tokens.into_iter().rfind(|token| !matches!(token, Token::Whitespace(_))) == Some(Token::SemiColon)
}

fn shell(execute: impl Fn(&str) -> Result<()>) -> Result<()> {
    let mut editor = DefaultEditor::new().map_err(std::io::Error::other)?;
    eprintln!("End a statement with a semicolon. \\d lists the tables, \\d NAME describes one, and \\q quits.");
    let mut statement = String::new();
    loop {
        match editor.readline(if statement.is_empty() { "sweeplake> " } else { "        -> " }) {
            Ok(line) => statement += &(line + "\n"),
            Err(ReadlineError::Interrupted) => statement.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(std::io::Error::other(error).into()),
        }
        let outcome = match statement.split_whitespace().collect::<Vec<_>>()[..] {
            [] => Ok(()),
            ["\\q" | "quit" | "exit"] => return Ok(()),
            ["\\d"] => Table::ALL.iter().try_for_each(|table| {
                super::say(format!("{:20} {}", table.name(), &table.description().lines().next().unwrap_or("# ")[2..]))
            }),
            ["\\d", name] => match Table::ALL.iter().find(|table| table.name() == name) {
                Some(table) => super::say(table.description()),
                None => Err(Error::Invalid(format!("there is no table {name:?}"))),
            },
            _ if is_complete(&statement) => execute(&statement),
            _ => continue,
        };
        // History is a convenience, so a failure to keep it is no error.
        let _ = editor.add_history_entry(std::mem::take(&mut statement).trim_end());
        outcome.unwrap_or_else(|error| eprintln!("error: {error}"));
    }
}
