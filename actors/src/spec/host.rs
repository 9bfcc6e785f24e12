//! The files, directories and programs that a spec refers to.

use std::collections::{HashMap, HashSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::MAX_TEXT_BYTES;
use super::error::Fault;
use super::wording::{self, quoted};

#[derive(Clone)]
pub struct Environment {
    pub path: Option<OsString>,
    pub home: Option<PathBuf>,
    pub login: Option<String>,
    /// The variables by which the original tools set their oracles' intervals.
    pub intervals: HashMap<String, String>,
}

impl Environment {
    /// The password database is out of reach of a static binary, so only variables are used.
    pub fn of_process() -> Self {
        Self {
            path: env::var_os("PATH"),
            home: env::var_os("HOME").map(PathBuf::from).filter(|home| home.is_absolute()),
            login: env::var("USER").or_else(|_| env::var("LOGNAME")).ok(),
            intervals: env::vars_os()
                .filter_map(|(name, value)| {
                    Some((name.into_string().ok()?, value.into_string().ok()?))
                })
                .filter(|(name, value)| name.ends_with("_INTERVAL") && !value.is_empty())
                .collect(),
        }
    }
}

/// Remembers what it has found, as many agents share a program or a role.
pub struct Host<'a> {
    pub environment: Environment,
    root: &'a Path,
    spec_dir: &'a Path,
    texts: HashMap<String, String>,
    /// Each with the agent's own `PATH` and its directory.
    programs: HashSet<(String, Option<String>, PathBuf)>,
}

impl<'a> Host<'a> {
    pub fn new(environment: Environment, root: &'a Path, spec_dir: &'a Path) -> Self {
        Self { environment, root, spec_dir, texts: HashMap::new(), programs: HashSet::new() }
    }

    /// The text of a goal or role file, which is beside the spec or else in the root.
    pub fn text(&mut self, what: &str, name: &Spanned<String>) -> Result<String, Fault> {
        if let Some(text) = self.texts.get(name.get_ref()) {
            return Ok(text.clone());
        }
        let fault = |why: &dyn std::fmt::Display| {
            Fault::at(name.span(), format!("the {what} file {} {why}", quoted(name.get_ref())))
        };
        let relative = self.expand(name)?;
        let places = [self.spec_dir, self.root].map(|dir| dir.join(&relative));
        let Some(path) = places.iter().find(|path| path.exists()) else {
            return Err(fault(&Unreadable::Missing).help(format!(
                "`{what}` is the path of a file, from the spec's directory or from {}",
                wording::path(self.root)
            )));
        };
        let text = read_text(path, MAX_TEXT_BYTES).map_err(|why| fault(&why).help(why.help()))?;
        let text = text.trim();
        if text.is_empty() {
            return Err(
                fault(&"is empty").help(format!("write the {what} in it, or remove the key"))
            );
        }
        self.texts.insert(name.get_ref().clone(), text.to_owned());
        Ok(text.to_owned())
    }

    pub fn directory(&self, cwd: Option<&Spanned<String>>) -> Result<PathBuf, Fault> {
        let Some(cwd) = cwd else { return Ok(self.root.into()) };
        // Dropping `.` and a final slash keeps a mere change of spelling from restarting an agent.
        let path: PathBuf = self.root.join(self.expand(cwd)?).components().collect();
        let problem = match fs::metadata(&path) {
            Ok(metadata) if metadata.is_dir() => return Ok(path),
            Ok(_) => "is not a directory".to_owned(),
            Err(error) => Unreadable::from(error).to_string(),
        };
        Err(Fault::at(
            cwd.span(),
            format!("the working directory {} {problem}", wording::path(&path)),
        )
        .help("create the directory, or change `cwd`, which is relative to the project root"))
    }

    /// Checks that an agent with its own `PATH`, if any, can run a program from `cwd`. Gives the
    /// name back with `~/` expanded.
    pub fn program(
        &mut self,
        name: &Spanned<String>,
        own_path: Option<&String>,
        cwd: &Path,
    ) -> Result<String, Fault> {
        let program = self.expand(name)?.to_string_lossy().into_owned();
        let is_ours = program.starts_with("nbs") && !program.contains('/');
        let key = (program.clone(), own_path.cloned(), cwd.to_owned());
        if is_ours || self.programs.contains(&key) {
            return Ok(program);
        }
        let search = own_path.map(OsStr::new).or(self.environment.path.as_deref());
        if which::which_in(&program, search, cwd).is_err() {
            let fault = unrunnable(&Spanned::new(name.span(), &program), search, cwd);
            return Err(match own_path {
                Some(path) if !program.contains('/') => fault.note(format!(
                    "`env` sets PATH to {}, in which no variable is expanded",
                    quoted(path)
                )),
                _ => fault,
            });
        }
        self.programs.insert(key);
        Ok(program)
    }

    fn expand(&self, path: &Spanned<String>) -> Result<PathBuf, Fault> {
        match (Path::new(path.get_ref()).strip_prefix("~"), &self.environment.home) {
            (Err(_), _) => Ok(path.get_ref().into()),
            (Ok(rest), Some(home)) => Ok(home.join(rest)),
            (Ok(_), None) => Err(Fault::at(path.span(), "cannot expand `~`, as HOME is not set")
                .help("write the path in full")),
        }
    }
}

fn unrunnable(name: &Spanned<&str>, search: Option<&OsStr>, cwd: &Path) -> Fault {
    let program = *name.get_ref();
    let is_path = program.contains('/');
    let dirs: Vec<_> = if is_path {
        vec![cwd.to_owned()]
    } else {
        search.into_iter().flat_map(env::split_paths).map(|dir| cwd.join(dir)).collect()
    };
    let fault =
        |problem| Fault::at(name.span(), format!("the program {} {problem}", quoted(program)));
    if let Some(file) = dirs.iter().map(|dir| dir.join(program)).find(|path| path.is_file()) {
        let file: PathBuf = file.components().collect();
        return fault("is not executable")
            .help(format!("run `chmod +x` on {}", wording::path(&file)));
    }
    let fault = fault(match is_path {
        true if cwd.join(program).is_dir() => "is a directory",
        true => "does not exist",
        false => "is not on the PATH",
    });
    fault.help(if program.contains(' ') {
        r#"give each argument its own string, as in `["cargo", "test"]`"#.to_owned()
    } else if is_path {
        format!("correct the path, which is relative to {}", wording::path(cwd))
    } else if cwd.join(program).is_file() {
        format!("did you mean {}?", quoted(&format!("./{program}")))
    } else {
        "install it, or add its directory to PATH".to_owned()
    })
}

/// Completes a sentence that begins with the name of a file.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("does not exist")]
    Missing,
    #[error("is a directory")]
    Directory,
    #[error("is not a regular file")]
    Special,
    #[error("is larger than the limit of {} KiB", .0 >> 10)]
    TooLarge(usize),
    #[error("is not UTF-8 text, from line {line} on")]
    NotText { line: usize },
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

impl Unreadable {
    pub fn help(&self) -> &'static str {
        match self {
            Self::Missing | Self::Directory | Self::Special => "give the path of a text file",
            Self::TooLarge(_) => "shorten it, and let it refer to other files for the rest",
            Self::NotText { .. } => "save it as UTF-8",
            Self::Io(_) => "check its path and its permissions",
        }
    }
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

/// Reads UTF-8 text of at most `limit` bytes, without its BOM and with LF for CRLF.
pub fn read_text(path: &Path, limit: usize) -> Result<String, Unreadable> {
    // Opening a pipe could block for ever.
    match fs::metadata(path)? {
        metadata if metadata.is_dir() => return Err(Unreadable::Directory),
        metadata if !metadata.is_file() => return Err(Unreadable::Special),
        _ => {}
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(Unreadable::TooLarge(limit));
    }
    let not_text = |offset: usize| Unreadable::NotText {
        line: bytes[..offset].split(|&byte| byte == b'\n').count(),
    };
    let text = str::from_utf8(&bytes).map_err(|error| not_text(error.valid_up_to()))?;
    if let Some(offset) = text.find('\0') {
        return Err(not_text(offset));
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
