//! Shard files, and the result that they add up to.

use std::hash::Hasher;
use std::io::{self, Read, Write};
use std::path::Path;

use fnv::FnvHasher;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::error::refuse;
use super::explain::Reruns;
use super::migrate::{self, LAYOUT};
use super::tally::summary::Partial;
use super::{Report, Result, SearchReport, Shard, Study, SweepReport};
use crate::scenario::{self, Scenario};

/// Two releases may give different figures, so their shards are not added together.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// What one shard did. Save it as JSON, for [`merge`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    release: String,
    /// As it was saved.
    #[serde(default = "first_layout")]
    layout: u32,
    shard: Shard,
    /// The command, without the scenario's path.
    arguments: Vec<String>,
    sources: Vec<Source>,
    work: Work,
    /// Of all but the release and the layout.
    checksum: String,
}

fn first_layout() -> u32 {
    1
}

/// A scenario as a shard read it.
#[derive(Debug, Serialize, Deserialize)]
struct Source {
    name: String,
    origin: String,
    text: String,
    assignments: Vec<String>,
    /// Of the text and the data files.
    digest: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Work {
    /// One for each scenario.
    Run(Vec<Partial>),
    /// One for each point at which the shard ran a seed.
    Sweep(SweepReport, Vec<Option<Partial>>),
    Search(SearchReport),
}

/// What the command would have given on one machine.
#[derive(Clone, Debug)]
pub enum Merged {
    /// A report for each scenario.
    Run(Vec<Report>),
    /// From [`Sweep::run_shard`](super::Sweep::run_shard).
    Sweep(SweepReport),
    /// From [`FaultSearch::run_shard`](super::FaultSearch::run_shard).
    Search(SearchReport),
}

impl Study {
    /// Runs one share of the seeds, for [`merge`].
    pub fn run_shard(&self, shard: Shard) -> Result<Piece> {
        Study::run_shard_of_each(std::slice::from_ref(self), shard)
    }

    /// The same share of several studies, as one piece.
    #[doc(hidden)]
    pub fn run_shard_of_each(studies: &[Study], shard: Shard) -> Result<Piece> {
        let partials = studies.iter().map(|study| study.shard(shard));
        let work = Work::Run(partials.collect::<Result<_>>()?);
        Piece::new(shard, studies, work)
    }

    /// Nothing can be rerun once shards are merged, so one seed has its causes tested here.
    fn shard(&self, shard: Shard) -> Result<Partial> {
        let mut partial = self.run_share(shard)?;
        if self.seeds == 1 && shard.index == 0 {
            partial.diagnosis = Some(self.diagnose(&partial.clone().report(), Reruns::Few)?);
        }
        Ok(partial)
    }
}

impl Work {
    /// Unlike a replay command, a study with live code has these too.
    fn arguments(&self, study: &Study) -> Vec<String> {
        let (command, replay) = match self {
            Work::Run(_) => ("run", &[][..]),
            Work::Sweep(report, _) => ("sweep", &report.label.replay[..]),
            Work::Search(report) => ("search", &report.label.replay[..]),
        };
        let own = replay.iter().skip(study.arguments(command).len()).cloned();
        [command.to_owned()].into_iter().chain(study.flags()).chain(own).collect()
    }
}

impl Piece {
    pub(super) fn new(shard: Shard, of: &[Study], work: Work) -> Result<Piece> {
        let sources = of.iter().map(|study| Source::new(&study.scenario)).collect::<Result<_>>()?;
        let arguments = of.first().map(|study| work.arguments(study)).unwrap_or_default();
        let (release, checksum) = (RELEASE.to_owned(), String::new());
        let piece = Piece { release, layout: LAYOUT, shard, arguments, sources, work, checksum };
        Ok(Piece { checksum: piece.digest(), ..piece })
    }

    fn digest(&self) -> String {
        Digest::of(&(self.shard, &self.arguments, &self.sources, &self.work))
    }

    /// Generic, so that only a program that merges has to compile the readers of all that is in one.
    fn read(path: impl AsRef<Path>) -> Result<Piece> {
        #[derive(Deserialize)]
        struct Stamp {
            release: String,
            #[serde(default = "first_layout")]
            layout: u32,
        }
        let (path, name) = (path.as_ref(), path.as_ref().display());
        let mut json = Vec::new();
        if let Err(error) = scenario::open(path).and_then(|mut file| file.read_to_end(&mut json)) {
            refuse!("cannot read {name}: {}", error.kind());
        }
        let parse = |json: &[u8]| serde_json::from_slice::<Piece>(json).ok();
        let piece = match serde_json::from_slice(&json) {
            Ok(Stamp { layout: LAYOUT, .. }) => {
                parse(&json).filter(|it| it.checksum == it.digest())
            }
            Ok(Stamp { layout, .. }) if layout < LAYOUT => {
                upgraded(&json, layout).and_then(|json| parse(json.as_bytes()))
            }
            Ok(Stamp { release, .. }) => {
                refuse!("{name} is from a later sim ({release}) than this ({RELEASE})")
            }
            Err(error)
                if error.is_eof() || error.column() == json.len() && json.starts_with(b"{") =>
            {
                refuse!("{name} is truncated; run its shard again")
            }
            Err(_) => refuse!("{name} is not a shard; make one with --shard K/N --out FILE"),
        };
        let Some(piece) = piece else {
            refuse!("{name} has been changed or damaged; run its shard again")
        };
        Ok(piece)
    }

    /// Why the two are not shares of one study.
    fn mismatch(&self, other: &Piece) -> Option<String> {
        let digests =
            |it: &Piece| it.sources.iter().map(|it| it.digest.clone()).collect::<Vec<_>>();
        if (&self.release, self.layout) != (&other.release, other.layout) {
            Some("they were run by different releases of sim".to_owned())
        } else if self.shard.count != other.shard.count {
            Some(format!("it is shard {}, and the other is {}", other.shard, self.shard))
        } else if digests(self) != digests(other) {
            Some("their scenarios or data files differ".to_owned())
        } else {
            let (ours, theirs) = (self.arguments.join(" "), other.arguments.join(" "));
            (ours != theirs).then(|| format!("it ran `{theirs}`, and the other `{ours}`"))
        }
    }

    fn merged(self, other: Piece) -> Piece {
        // The lowest shard's path to the scenario stands, whatever the order of the files.
        let (first, second) =
            if self.shard.index < other.shard.index { (self, other) } else { (other, self) };
        let work = match (first.work, second.work) {
            (Work::Run(ours), Work::Run(theirs)) => {
                Work::Run(ours.into_iter().zip(theirs).map(|(a, b)| a.merged(b)).collect())
            }
            (Work::Sweep(heading, ours), Work::Sweep(_, theirs)) => {
                let both = ours.into_iter().zip(theirs);
                let points = both.map(|(a, b)| a.into_iter().chain(b).reduce(Partial::merged));
                Work::Sweep(heading, points.collect())
            }
            (Work::Search(ours), Work::Search(theirs)) => Work::Search(ours.merged(theirs)),
            _ => unreachable!("the two ran the same command"),
        };
        Piece { work, ..first }
    }

    fn finish(self) -> Merged {
        let report = |partial| migrate::judged(partial, self.layout).report();
        match self.work {
            Work::Run(partials) => {
                let reports = partials.into_iter().map(report).zip(&self.sources);
                Merged::Run(reports.map(|(report, source)| source.with_plans(report)).collect())
            }
            Work::Sweep(heading, partials) => {
                let reports =
                    partials.into_iter().flatten().map(|it| heading.trim(report(it), false));
                Merged::Sweep(heading.clone().filled(reports.collect()))
            }
            Work::Search(report) => Merged::Search(report.concluded()),
        }
    }
}

/// An earlier shard in the present layout, if its checksum holds.
fn upgraded(json: &[u8], layout: u32) -> Option<String> {
    let mut piece: serde_json::Value = serde_json::from_slice(json).ok()?;
    let content = ["shard", "arguments", "sources", "work"].map(|key| &piece[key]);
    (piece["checksum"] == Digest::of(&content)).then_some(())?;
    migrate::upgrade(piece.get_mut("work")?, layout)?;
    Some(piece.to_string())
}

/// Adds up the files that [`Piece`]s were saved in. They must be all the shards of one study.
///
/// ```
/// use incident_sim::Study;
/// use incident_sim::study::{Merged, merge};
///
/// let study = Study::load("oom-retry-loop")?.only(["stream"])?.seeds(4);
/// let folder = tempfile::tempdir()?;
/// let files = [0, 1].map(|index| folder.path().join(format!("{index}.json")));
/// for (file, shard) in files.iter().zip(["0/2", "1/2"]) {
///     std::fs::write(file, serde_json::to_vec(&study.run_shard(shard.parse()?)?)?)?;
/// }
/// let Merged::Run(reports) = merge(files)? else { unreachable!() };
/// assert_eq!(reports[0].to_string(), study.run()?.to_string());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn merge(files: impl IntoIterator<Item: AsRef<Path>>) -> Result<Merged> {
    let mut names = IndexMap::<u32, String>::new();
    let mut whole: Option<Piece> = None;
    for file in files {
        let (piece, name) = (Piece::read(&file)?, file.as_ref().display().to_string());
        if let Some(whole) = &whole
            && let Some(reason) = whole.mismatch(&piece)
        {
            refuse!("{name} does not match {}: {reason}", names[&whole.shard.index]);
        }
        if let Some(other) = names.insert(piece.shard.index, name.clone()) {
            refuse!("shard {} is repeated: in {other} and in {name}", piece.shard);
        }
        whole = whole.into_iter().chain([piece]).reduce(Piece::merged);
    }
    let Some(whole) = whole else { refuse!("there are no shards to merge") };
    let count = whole.shard.count;
    let missing = (0..count).filter(|index| !names.contains_key(index));
    let listed: Vec<String> = missing.take(20).map(|it| format!("{it}/{count}")).collect();
    match count as usize - names.len() {
        0 => Ok(whole.finish()),
        1 => refuse!("shard {} is missing", listed[0]),
        many => refuse!("{many} shards are missing, starting with {}", listed.join(", ")),
    }
}

impl Source {
    fn new(scenario: &Scenario) -> Result<Source> {
        let mut digest = Digest::default();
        digest.0.write(scenario.text().as_bytes());
        for path in scenario.files() {
            let copied =
                std::fs::File::open(&path).and_then(|mut it| io::copy(&mut it, &mut digest));
            if let Err(error) = copied {
                refuse!("cannot read {}: {}", path.display(), error.kind());
            }
        }
        Ok(Source {
            name: scenario.name().to_owned(),
            origin: scenario.origin().to_owned(),
            text: scenario.text().to_owned(),
            assignments: scenario.assignments().to_vec(),
            digest: digest.finish(),
        })
    }

    /// Diagrams are drawn from plans. A scenario with data files has them only where those are.
    fn with_plans(&self, mut report: Report) -> Report {
        let scenario = Scenario::from_toml(&self.name, &self.text)
            .or_else(|_| Scenario::load(&self.origin)?.with_text(&self.text))
            .and_then(|scenario| scenario.set_all(&self.assignments));
        for outcome in &mut report.variants {
            let variant = scenario.as_ref().ok().and_then(|it| it.variant(&outcome.name).ok());
            outcome.plan = variant.map(|variant| variant.plan.clone());
        }
        report
    }
}

/// FNV-1a, which is the same on every platform. It guards against accidents, not forgery.
#[derive(Default)]
struct Digest(FnvHasher);

impl Digest {
    fn of(content: &impl Serialize) -> String {
        let mut digest = Digest::default();
        // With `dyn`, the hash is not inlined for every field.
        serde_json::to_writer(&mut digest as &mut dyn Write, content)
            .expect("a digest takes every write");
        digest.finish()
    }

    fn finish(self) -> String {
        format!("{:016x}", self.0.finish())
    }
}

impl Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
