//! The copies waiting in a queue, and which of them is next.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeBounds;

use super::assignor::MemberId;
use super::ledger::StageId;
use super::subscriptions::Subscription;
use crate::kernel::{Fifo, Lookup};
use crate::plan::Order;
use crate::units::{OperationChoice, Optional, Time, ids};

ids! {
    /// A send or call under way.
    CallId,
}

/// One copy of an item. Packed, so that with its ledger record it takes 64 bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))]
pub struct Message {
    /// When the queue accepted it, or when it is due if that is later.
    pub since: Time,
    pub stage: StageId,
    /// The call that it belongs to, which may since have moved on.
    pub caller: Optional<CallId>,
    /// Tells it from the other copies of its stage, and keys its draws.
    pub salt: u32,
    pub subscription: Subscription,
    /// What its sender asked for.
    pub operation: OperationChoice,
    /// How often it has been delivered (wrapping), and how many of those count against it.
    pub deliveries: u16,
    pub counted: u16,
    /// Those that ended in a crash, and that count towards `max_crashes` instead.
    pub crashes: u16,
}

impl Message {
    #[inline(always)]
    pub fn new(since: Time, stage: StageId, salt: u32) -> Message {
        let (caller, subscription, operation) =
            (Optional::NONE, Subscription::NONE, Optional::NONE);
        Message {
            since,
            stage,
            caller,
            salt,
            subscription,
            operation,
            deliveries: 0,
            counted: 0,
            crashes: 0,
        }
    }

    /// Its latest delivery counts as a crash, and not towards `max_deliveries`.
    pub fn count_as_crash(&mut self) {
        (self.counted, self.crashes) = (self.counted - 1, self.crashes.saturating_add(1));
    }

    #[inline(always)]
    pub fn is_call(&self) -> bool {
        { self.caller }.get().is_some()
    }
}

/// Where a copy waits when its queue is more than one line.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    /// A partition or a priority. Each line keeps its order.
    pub line: u32,
    pub priority: u64,
    /// The item's, to restore the order of copies that were accepted at one instant.
    pub ordinal: u32,
}

/// A copy's age, and then its order among those of the same age: returned ones come first.
pub type Place = (Time, u64);

#[derive(Debug, Default)]
#[repr(C)] // The busiest fields come first.
#[derive(Clone)]
pub struct Backlog {
    fresh: Fifo<Message>,
    /// Copies that came back after a delivery, which go before the fresh ones.
    returned: BTreeMap<Place, Message>,
    /// Takes the place of both where priorities or partitions decide the order.
    lines: Option<Box<Lines>>,
    sequence: u64,
    /// Copies of one line that are not on offer just now.
    aside: BTreeMap<Place, Message>,
}

impl Backlog {
    pub fn new(order: Order, by_partition: bool) -> Backlog {
        let lines = Lines { is_fifo: order == Order::Fifo, ..Lines::default() };
        let is_in_lines = by_partition || order == Order::Priority;
        Backlog { lines: is_in_lines.then(|| Box::new(lines)), ..Backlog::default() }
    }

    /// In partitions, which have these owners.
    pub fn of_group(owners: &[Option<MemberId>]) -> Backlog {
        let lines = Lines { owners: owners.to_vec(), ..Lines::default() };
        Backlog { lines: Some(Box::new(lines)), ..Backlog::default() }
    }

    pub fn assign(&mut self, line: u32, owner: Option<MemberId>) {
        if let Some(lines) = self.lines.as_mut().filter(|it| it.owner(line) != owner) {
            lines.unlist(line);
            lines.owners[line as usize] = owner;
            lines.list(line);
        }
    }

    /// Whether one of a member's lines has a copy to give.
    pub fn has_next_for(&self, member: MemberId) -> bool {
        self.lines.as_ref().is_some_and(|lines| lines.first_of(member).is_some())
    }

    /// The next of the line that is being read, or else the oldest of those. That line is then read
    /// until it is empty or blocked, or until [`stop_reading`](Self::stop_reading).
    pub fn pop_for(&mut self, member: MemberId) -> Option<Message> {
        let lines = self.lines.as_mut()?;
        let line =
            lines.reading.or_else(|| lines.first_of(member).inspect(|&it| lines.unlist(it)))?;
        let entries = lines.lines.get_mut(&line)?;
        let entry = entries.pop_front();
        lines.reading = (!entries.is_empty()).then_some(line);
        if lines.reading.is_none() {
            lines.lines.remove(&line);
        }
        entry.map(|entry| entry.message)
    }

    /// Now and then, the next few copies of the line that is being read. None is given twice.
    pub fn upcoming(&self) -> impl Iterator<Item = &Message> {
        const STRIDE: usize = 32;
        let line = self.lines.as_ref().and_then(|it| it.lines.get(&it.reading?));
        line.filter(|it| it.len() % STRIDE == 0)
            .into_iter()
            .flatten()
            .take(STRIDE)
            .map(|it| &it.message)
    }

    pub fn stop_reading(&mut self) {
        self.lines.iter_mut().for_each(|lines| lines.stop_reading());
    }

    pub fn wake(&mut self, members: impl Iterator<Item = MemberId>) {
        if let Some(lines) = &mut self.lines {
            lines.woken.extend(members);
        }
    }

    /// A member one of whose lines has come to have a copy to give.
    pub fn pop_woken(&mut self) -> Option<MemberId> {
        self.lines.as_mut()?.woken.pop()
    }

    /// The bytes that it takes, with so many copies in it.
    pub fn weight(&self, depth: usize) -> usize {
        let lines = self.lines.as_ref().map_or(0, |it| it.lines.len());
        self.fresh.weight() + (depth - self.fresh.len() + 4 * lines) * 3 * size_of::<Entry>() / 2
    }

    #[inline(always)]
    pub fn is_in_lines(&self) -> bool {
        self.lines.is_some()
    }

    /// A backlog [in lines](Self::is_in_lines) needs the label.
    #[inline(always)]
    pub fn push(&mut self, message: Message, label: Option<Label>) {
        match (&mut self.lines, label) {
            (Some(lines), Some(label)) => {
                self.sequence += 1;
                lines.push((message.since, 1 << 63 | self.sequence), label, message);
            }
            _ => self.fresh.push_back(message),
        }
    }

    /// A [`push`](Self::push) while copies are being arranged anew, when one that came back may be
    /// younger than this one.
    pub fn sort_in(&mut self, message: Message, label: Label) {
        let Some(lines) = &mut self.lines else { return self.fresh.push_back(message) };
        self.sequence += 1;
        lines.insert((message.since, 1 << 63 | self.sequence), label, message);
    }

    /// Puts a copy back at the front, in order of age with others that came back.
    pub fn restore(&mut self, message: Message, label: Label) {
        let place = self.place_of_returned(&message, label);
        match &mut self.lines {
            None => _ = self.returned.insert(place, message),
            Some(lines) => lines.restore(place, label, message),
        }
    }

    fn place_of_returned(&mut self, message: &Message, label: Label) -> Place {
        self.sequence += 1;
        (message.since, u64::from(label.ordinal) << 31 | (self.sequence % (1 << 31)))
    }

    pub fn set_aside(&mut self, message: Message, label: Label) -> Place {
        let place = self.place_of_returned(&message, label);
        self.aside.insert(place, message);
        place
    }

    /// Restores a copy that was set aside, and says whether it was still there.
    pub fn bring_back(&mut self, place: Place) -> bool {
        self.aside.remove(&place).map(|it| self.returned.insert(place, it)).is_some()
    }

    /// How many copies are set aside.
    #[inline(always)]
    pub fn aside(&self) -> u64 {
        self.aside.len() as u64
    }

    /// Takes out the first copy that `is_wanted`, among those that came back or are set aside.
    fn remove_placed(
        &mut self,
        places: impl RangeBounds<Place> + Clone,
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Option<Message> {
        [&mut self.returned, &mut self.aside]
            .into_iter()
            .find_map(|copies| copies.extract_if(places.clone(), |_, it| is_wanted(it)).next())
            .map(|(_, message)| message)
    }

    /// Whether a copy that came back waits in a backlog of one line.
    #[inline(always)]
    pub fn has_returned(&self) -> bool {
        !self.returned.is_empty()
    }

    #[inline(always)]
    pub fn pop_fresh(&mut self, newest_first: bool) -> Option<Message> {
        if newest_first { self.fresh.pop_back() } else { self.fresh.pop_front() }
    }

    #[inline(always)]
    pub fn pop(&mut self, newest_first: bool) -> Option<Message> {
        if !self.is_in_lines() && !self.has_returned() {
            self.pop_fresh(newest_first)
        } else {
            self.pop_ahead_of_fresh(newest_first)
        }
    }

    #[inline(never)]
    fn pop_ahead_of_fresh(&mut self, newest_first: bool) -> Option<Message> {
        let Some(lines) = &mut self.lines else {
            return self.returned.pop_first().map(|(_, message)| message);
        };
        match if newest_first { lines.free.last() } else { lines.free.first() } {
            Some(&(.., line)) => lines.remove(line, 0),
            None => lines.pop_unsorted(),
        }
    }

    /// Whether [`pop`](Self::pop) would give a copy.
    #[inline(always)]
    pub fn has_next(&self) -> bool {
        self.lines.as_ref().map_or_else(
            || !self.fresh.is_empty() || self.has_returned(),
            |lines| !lines.free.is_empty() || !lines.unsorted.is_empty(),
        )
    }

    pub fn oldest(&self) -> Option<Time> {
        match &self.lines {
            Some(lines) => {
                let unsorted = || lines.unsorted.front().map(|(_, entry)| entry.place.0);
                lines
                    .by_age
                    .first()
                    .map(|((since, _), _)| *since)
                    .into_iter()
                    .chain(unsorted())
                    .min()
            }
            None => {
                let fronts =
                    [self.returned.values().next(), self.aside.values().next(), self.fresh.front()]
                        .into_iter()
                        .flatten();
                fronts.map(|message| message.since).min()
            }
        }
    }

    pub fn pop_oldest(&mut self) -> Option<Message> {
        let oldest = self.oldest()?;
        if let Some(lines) = &mut self.lines {
            return match lines.by_age.first() {
                Some(&((since, _), line)) if since == oldest => lines.remove(line, 0),
                _ => lines.pop_unsorted(),
            };
        }
        let firsts = [self.returned.first_entry(), self.aside.first_entry()].into_iter().flatten();
        match firsts.min_by_key(|it| *it.key()) {
            Some(first) if first.key().0 == oldest => Some(first.remove()),
            _ => self.fresh.pop_front(),
        }
    }

    /// Takes out a copy of `message` that was restored.
    pub fn withdraw(&mut self, message: &Message, label: Label) -> Option<Message> {
        let first = u64::from(label.ordinal) << 31;
        let places = (message.since, first)..(message.since, first + (1 << 31));
        let same = |other: &Message| other.stage == message.stage && other.salt == message.salt;
        let Some(lines) = &mut self.lines else { return self.remove_placed(places, same) };
        let line = lines.lines.get(&label.line)?;
        let start = line.partition_point(|entry| entry.place < places.start);
        let mut near = line.range(start..).take_while(|entry| entry.place < places.end);
        let offset = near.position(|entry| same(&entry.message))?;
        lines.remove(label.line, start + offset)
    }

    /// Takes out the first copy that `is_wanted`, among those accepted `from` this time on.
    pub fn remove(
        &mut self,
        from: Time,
        line: u32,
        is_wanted: impl Fn(&Message) -> bool,
    ) -> Option<Message> {
        let Some(lines) = &mut self.lines else {
            if let Some(message) = self.remove_placed((from, 0).., &is_wanted) {
                return Some(message);
            }
            let start = self.fresh.partition_point(|it| { it.since } < from);
            let offset = self.fresh[start..].iter().position(is_wanted)?;
            return self.fresh.remove(start + offset);
        };
        if let Some(position) =
            lines.lines.get(&line).and_then(|all| find(all, from, |it| &it.message, &is_wanted))
        {
            return lines.remove(line, position);
        }
        let position = find(&lines.unsorted, from, |(_, entry)| &entry.message, is_wanted)?;
        let (_, entry) = lines.unsorted.remove(position)?;
        lines.skip_blocked();
        Some(entry.message)
    }

    /// When the newest copy that has not come back was accepted.
    pub fn newest(&self) -> Option<Time> {
        let is_fresh = |entry: &&Entry| entry.place.1 >> 63 == 1;
        let lines = self.lines.iter().flat_map(|it| it.lines.values());
        let lasts = lines.filter_map(|line| line.iter().rfind(is_fresh)).map(|it| &it.message);
        lasts.chain(self.fresh.last()).map(|message| message.since).max()
    }

    /// Stops giving out the copies of one line.
    pub fn block(&mut self, line: u32) {
        let Some(lines) = &mut self.lines else { return };
        if lines.blocked.insert(line, ()).is_some() {
            return;
        }
        lines.stop_reading();
        lines.head(line).inspect(|head| _ = lines.free.remove(head));
        if lines.unsorted.front().is_some_and(|(first, _)| *first == line) {
            lines.skip_blocked();
        }
    }

    /// Says whether that lets a copy through which had been passed over.
    pub fn unblock(&mut self, line: u32) -> bool {
        let Some(lines) = &mut self.lines else { return false };
        lines.blocked.remove(&line);
        lines.head(line).is_some_and(|head| lines.set_free(head))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Message> {
        let lines = self.lines.iter().flat_map(|lines| {
            lines.lines.values().flatten().chain(lines.unsorted.iter().map(|(_, entry)| entry))
        });
        self.fresh
            .iter()
            .chain(self.returned.values())
            .chain(self.aside.values())
            .chain(lines.map(|entry| &entry.message))
    }
}

/// The entries are in order of age.
fn find<T>(
    entries: &VecDeque<T>,
    from: Time,
    message: impl Fn(&T) -> &Message,
    is_wanted: impl Fn(&Message) -> bool,
) -> Option<usize> {
    let start = entries.partition_point(|it| { message(it).since } < from);
    Some(start + entries.range(start..).position(|it| is_wanted(message(it)))?)
}

#[derive(Clone, Debug)]
struct Entry {
    place: Place,
    priority: u64,
    message: Message,
}

/// The order of the lines' heads: priority, then age, for each owner.
type Rank = (Option<MemberId>, Reverse<u64>, Place, u32);

/// Lines that are not empty, with their heads indexed.
#[derive(Clone, Debug, Default)]
struct Lines {
    is_fifo: bool,
    /// In first-come order a copy joins its line only if that is blocked when its turn comes, which
    /// with many lines is seldom. The first one here is never blocked.
    unsorted: VecDeque<(u32, Entry)>,
    lines: Lookup<u32, VecDeque<Entry>>,
    blocked: Lookup<u32, ()>,
    by_age: BTreeSet<(Place, u32)>,
    free: BTreeSet<Rank>,
    /// In a consumer group: whose each line is.
    owners: Vec<Option<MemberId>>,
    woken: Vec<MemberId>,
    /// The line that a member is reading, which is in no index meanwhile.
    reading: Option<u32>,
}

impl Lines {
    fn owner(&self, line: u32) -> Option<MemberId> {
        self.owners.get(line as usize).copied().flatten()
    }

    fn stop_reading(&mut self) {
        self.reading.take().inspect(|&line| self.list(line));
    }

    fn first_of(&self, member: MemberId) -> Option<u32> {
        let least = (Some(member), Reverse(u64::MAX), (Time::ZERO, 0), 0);
        self.free.range(least..).next().filter(|it| it.0 == Some(member)).map(|it| it.3)
    }

    /// Says whether it was not free before.
    fn set_free(&mut self, rank @ (owner, ..): Rank) -> bool {
        self.woken.extend(owner.filter(|it| self.woken.last() != Some(it)));
        self.free.insert(rank)
    }

    #[inline(never)]
    fn push(&mut self, place: Place, label: Label, message: Message) {
        if self.is_fifo {
            self.unsorted
                .push_back((label.line, Entry { place, priority: label.priority, message }));
            if self.unsorted.len() == 1 {
                self.skip_blocked();
            }
        } else {
            self.insert(place, label, message);
        }
    }

    /// A copy that was moved here may be younger than some that have yet to join their lines.
    fn restore(&mut self, place: Place, label: Label, message: Message) {
        while let Some((line, older)) = self.unsorted.pop_front_if(|(_, it)| it.place < place) {
            self.insert(
                older.place,
                Label { line, priority: older.priority, ordinal: 0 },
                older.message,
            );
        }
        self.skip_blocked();
        self.insert(place, label, message);
    }

    fn pop_unsorted(&mut self) -> Option<Message> {
        let (_, entry) = self.unsorted.pop_front()?;
        self.skip_blocked();
        Some(entry.message)
    }

    fn skip_blocked(&mut self) {
        while let Some((line, entry)) =
            self.unsorted.pop_front_if(|(line, _)| self.blocked.contains_key(line))
        {
            self.insert(
                entry.place,
                Label { line, priority: entry.priority, ordinal: 0 },
                entry.message,
            );
        }
    }

    #[inline(never)]
    fn insert(&mut self, place: Place, label: Label, message: Message) {
        let entry = Entry { place, priority: label.priority, message };
        let line = self.lines.entry(label.line).or_default();
        if line.back().is_some_and(|last| last.place < place) {
            return line.push_back(entry);
        }
        let position = line.partition_point(|other| other.place < place);
        self.unlist(label.line);
        self.lines.entry(label.line).or_default().insert(position, entry);
        self.list(label.line);
    }

    fn remove(&mut self, line: u32, position: usize) -> Option<Message> {
        self.unlist(line);
        let entries = self.lines.get_mut(&line)?;
        let entry = entries.remove(position);
        if entries.is_empty() {
            self.lines.remove(&line);
        }
        self.list(line);
        entry.map(|entry| entry.message)
    }

    fn head(&self, line: u32) -> Option<Rank> {
        let head = self.lines.get(&line)?.front()?;
        Some((self.owner(line), Reverse(head.priority), head.place, line))
    }

    fn list(&mut self, line: u32) {
        if let Some(rank @ (.., place, _)) = self.head(line) {
            self.by_age.insert((place, line));
            if !self.blocked.contains_key(&line) {
                self.set_free(rank);
            }
        }
    }

    fn unlist(&mut self, line: u32) {
        self.stop_reading();
        if let Some(rank @ (.., place, _)) = self.head(line) {
            self.by_age.remove(&(place, line));
            self.free.remove(&rank);
        }
    }
}
