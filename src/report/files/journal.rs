//! Finished units on disk: a shard's output, and what an interrupted run resumes from.
//!
//! A file is a run of records, each its length in four bytes and then, in postcard's encoding, the number
//! of a scenario and a unit. A record that was cut short ends the file.

use crate::study::{Journal, Unit};
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A run that is over sooner is not worth resuming.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    /// Records by scenario, point and replication.
    found: HashMap<(usize, usize, u32), Vec<u8>>,
    /// Records that are not on disk.
    pending: Vec<u8>,
    file: Option<File>,
}

/// The units of one command, which may run several scenarios.
pub struct Units {
    state: Mutex<State>,
    /// Where they are kept while the command runs, if anywhere.
    path: Option<PathBuf>,
    /// Whether every unit is wanted at the end.
    whole: Option<Mutex<Vec<u8>>>,
    started: Instant,
}

impl Units {
    /// Resumes from `path`, and keeps new units there. With `whole`, all that are used can be had at the end.
    pub fn open(path: Option<PathBuf>, whole: bool) -> Units {
        let units = Units {
            state: Mutex::default(),
            path,
            whole: whole.then(Mutex::default),
            started: Instant::now(),
        };
        if let Some((path, bytes)) =
            units.path.as_ref().and_then(|path| Some((path, fs::read(path).ok()?)))
        {
            // What is added must follow a whole record.
            let length = units.load(&bytes) as u64;
            File::options().write(true).open(path).and_then(|file| file.set_len(length)).ok();
        }
        units
    }

    /// Takes the records in `bytes` as finished, and returns how many bytes they fill.
    pub fn load(&self, bytes: &[u8]) -> usize {
        let (mut state, mut rest) = (self.state.lock().expect("no thread panics"), bytes);
        while let Some((length, after)) = rest.split_first_chunk()
            && let Some((body, _)) = after.split_at_checked(u32::from_le_bytes(*length) as usize)
            && let Ok((key, _)) = postcard::take_from_bytes(body)
        {
            let record;
            (record, rest) = rest.split_at(4 + body.len());
            state.found.insert(key, record.into());
        }
        bytes.len() - rest.len()
    }

    /// How many finished units it has that have not been used.
    pub fn count(&self) -> usize {
        self.state.lock().expect("no thread panics").found.len()
    }

    /// The journal of the command's scenario with this number.
    pub fn of(&self, scenario: usize) -> impl Journal + '_ {
        Of(self, scenario)
    }

    /// Writes all the units that were used.
    ///
    /// # Errors
    /// Those of `out`.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.whole
            .iter()
            .try_for_each(|whole| out.write_all(&whole.lock().expect("no thread panics")))
    }

    /// Removes what was kept for resuming.
    pub fn close(self) {
        self.path.iter().for_each(|path| drop(fs::remove_file(path)));
    }

    fn use_record(&self, record: &[u8]) {
        self.whole.iter().for_each(|whole| whole.lock().expect("no thread panics").extend(record));
    }
}

struct Of<'a>(&'a Units, usize);

impl Journal for Of<'_> {
    fn find(&self, point: usize, replication: u32) -> Option<Unit> {
        let record = self.0.state.lock().expect("no thread panics").found.remove(&(
            self.1,
            point,
            replication,
        ))?;
        let (_, unit): (usize, Unit) = postcard::from_bytes(&record[4..]).ok()?;
        self.0.use_record(&record);
        Some(unit)
    }

    fn keep(&self, unit: &Unit) {
        let Of(units, scenario) = *self;
        let body = postcard::to_stdvec(&(scenario, unit)).expect("a unit has only plain data");
        let record = [&(body.len() as u32).to_le_bytes()[..], &body].concat();
        units.use_record(&record);
        let Some(path) = &units.path else { return };
        let State { pending, file, .. } = &mut *units.state.lock().expect("no thread panics");
        pending.extend(record);
        if units.started.elapsed() > PATIENCE {
            // If this fails, only the chance to resume is lost.
            let open = || {
                fs::create_dir_all(path.parent()?)
                    .and_then(|()| File::options().create(true).append(true).open(path))
                    .ok()
            };
            *file = file.take().or_else(open);
            file.as_mut().map(|file| file.write_all(pending));
            pending.clear();
        }
    }
}
