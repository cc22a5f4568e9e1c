//! The process in which programs run.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, BufWriter, Write},
    thread,
    time::Duration,
};

use jaq_core::{
    Compiler, Ctx, Vars,
    data::JustLut,
    load::{self, Arena, File, Loader},
};
use muster_model::{excerpt, limits};
use rustix::process::{Resource, Rlimit, getppid, setrlimit};

use crate::{
    data::{self, AsJson, Data, Val},
    failure::shortened,
};

type Filter = jaq_core::Filter<JustLut<Val>>;

const KEPT_PROGRAMS: usize = 500;
const ERROR_END_BYTES: usize = 100;
/// These would read the environment, or the machine's time zone.
const WITHHELD: [&str; 3] = ["env", "localtime", "strflocaltime"];

/// Answers jobs until its input ends.
pub fn work() -> io::Result<()> {
    confine()?;
    let (mut programs, mut job) = (HashMap::new(), Vec::new());
    let (mut input, mut output) =
        (BufReader::new(io::stdin().lock()), BufWriter::new(io::stdout().lock()));
    while input.read_until(b'\n', &mut job)? > 0 {
        let result = serde_json::from_slice(&std::mem::take(&mut job))
            .map_err(|_| "what the program is given is nested too deeply".to_owned())
            .and_then(|job| answer(&mut programs, job));
        let (sign, value) = match result {
            Ok(value) => (b"+", value),
            Err(cause) => (b"-", data::text(abridged(&cause))),
        };
        output.write_all(sign)?;
        serde_json::to_writer(&mut output, &AsJson(&value))?;
        output.write_all(b"\n")?;
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

/// An error quotes whole values, and says what is wrong at its two ends.
fn abridged(error: &str) -> String {
    if error.len() <= 3 * ERROR_END_BYTES {
        return error.into();
    }
    shortened(error, ERROR_END_BYTES)
        + &error[error.floor_char_boundary(error.len() - ERROR_END_BYTES)..]
}

fn confine() -> io::Result<()> {
    // A server that is killed cannot end an endless program.
    let server = getppid();
    thread::Builder::new().spawn(move || {
        while getppid() == server {
            thread::sleep(Duration::from_secs(1));
        }
        std::process::exit(0)
    })?;
    // With no descriptors to be had, no file or socket can be opened.
    let bounds = [
        (Resource::Data, limits::PROGRAM_MEMORY_BYTES),
        (Resource::Nofile, 0),
        (Resource::Core, 0),
    ];
    for (resource, most) in bounds {
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) })?;
    }
    // So that an endless program takes little from ingest.
    rustix::process::nice(5)?;
    Ok(())
}

fn answer(
    programs: &mut HashMap<(String, Vec<String>), Filter>,
    job: Vec<Val>,
) -> Result<Val, String> {
    let mut parts = job.into_iter();
    let (program, variables) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let names = Vec::from_iter(variables.members().map(|(name, _)| format!("${name}")));
    if programs.len() >= KEPT_PROGRAMS {
        programs.clear();
    }
    let key = (program.shown().into_owned(), names);
    if !programs.contains_key(&key) {
        programs.insert(key.clone(), compile(&key.0, &key.1)?);
    }
    let Some((filter, input)) = programs.get(&key).zip(parts.next()) else { return Ok(Val::Null) };
    let values = Vars::new(variables.members().map(|(_, value)| value.clone()));
    let mut results =
        filter.id.run((Ctx::<JustLut<Val>>::new(&filter.lut, values), input)).map(|result| {
            result.map_err(|exception| match exception.get_err() {
                Ok(error) => error.into_val().shown().into_owned(),
                Err(_) => "the program halted".to_owned(),
            })
        });
    let result = results.next().transpose()?.unwrap_or_default();
    if results.next().transpose()?.is_some() {
        return Err("the program gave more than one result: put it in [ ] to make a list".into());
    }
    result
        .size_within(limits::RESULT_BYTES)
        .ok_or_else(|| data::too_large("the result").message.clone())?;
    Ok(result)
}

fn compile(program: &str, variables: &[String]) -> Result<Filter, String> {
    let definitions = jaq_core::defs().chain(jaq_std::defs()).chain(jaq_json::defs());
    let functions = jaq_core::funs().chain(jaq_std::funs()).chain(jaq_json::funs());
    let expected = |what: &str, found: &str| match found {
        "" => format!("expected {what} at its end"),
        found => format!("expected {what} at {}", excerpt(found)),
    };
    let arena = Arena::default();
    let modules = Loader::new(definitions).load(&arena, File { code: program, path: () }).map_err(
        |errors| {
            let first = errors.iter().find_map(|(_, error)| match error {
                load::Error::Io(_) => None,
                load::Error::Lex(errors) => {
                    errors.first().map(|(what, found)| expected(what.as_str(), found))
                }
                load::Error::Parse(errors) => {
                    errors.first().map(|(what, found)| expected(what.as_str(), found))
                }
            });
            first.unwrap_or(NO_IMPORTS.into())
        },
    )?;
    load::import(&modules, |_| Err(String::new())).map_err(|_| NO_IMPORTS)?;
    let compiler = Compiler::default()
        .with_funs(functions.filter(|(name, ..)| !WITHHELD.contains(name)))
        .with_global_vars(variables.iter().map(String::as_str));
    compiler.compile(modules).map_err(|errors| {
        let undefined = errors.iter().flat_map(|(_, errors)| errors).take(1);
        undefined
            .map(|(name, what)| format!("there is no {} {}", what.as_str(), excerpt(name)))
            .collect()
    })
}

const NO_IMPORTS: &str = "a program can import nothing";
