//! From a net of gateways to a flow. Choices may lead anywhere; parallel branches must meet again.

use super::{Draft, quoted};
use indexmap::IndexSet;
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};
use std::fmt;

/// The most parallel blocks within each other.
const DEPTH: usize = 12;

/// A place, and what is wrong with it.
pub(super) type Violation = (usize, &'static str);

/// A flow, as TOML.
#[derive(Clone)]
pub(super) enum Part {
    Text(String),
    Sequence(Vec<Part>),
    /// `routes` or `dag`, with its entries.
    Table(&'static str, Vec<String>),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Part::Text(text) => f.write_str(text),
            Part::Sequence(parts) if parts.len() == 1 => parts[0].fmt(f),
            Part::Sequence(parts) => {
                write!(f, "[{}]", parts.iter().map(Part::to_string).collect::<Vec<_>>().join(", "))
            }
            Part::Table(kind, entries) => write!(f, "{{ {kind} = {{ {} }} }}", entries.join(", ")),
        }
    }
}

impl Part {
    /// As the flow of the `workflow` whose table has just begun.
    pub fn table(&self, workflow: &str) -> String {
        match self {
            Part::Table(kind, entries) => {
                format!("\n[{workflow}.flow.{kind}]\n{}\n", entries.join("\n"))
            }
            Part::Sequence(parts) if parts.len() > 1 => format!(
                "flow = [\n{}]\n",
                parts.iter().map(|part| format!("  {part},\n")).collect::<String>()
            ),
            _ => format!("flow = {self}\n"),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Part::Sequence(parts) if parts.is_empty())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Start,
    End,
    /// With several exits, it takes them all.
    Work,
    /// It takes one of its exits.
    Exclusive,
    /// It waits for all its entrances, and takes all its exits.
    Parallel,
}

pub(super) struct Place {
    pub name: String,
    pub part: Part,
    pub kind: Kind,
    pub next: Vec<usize>,
}

/// The places of a process, then one at which all tokens begin, and one at which they end.
pub(super) struct Net {
    places: Vec<Place>,
    before: Vec<Vec<usize>>,
    /// The first place that every path from each place goes through.
    meeting: Vec<usize>,
}

impl Net {
    pub fn new(mut places: Vec<Place>) -> Result<Net, Violation> {
        let (start, end) = (places.len(), places.len() + 1);
        let entered: IndexSet<usize> =
            places.iter().flat_map(|place| place.next.iter().copied()).collect();
        // Start events are alternatives. Without any, all that nothing leads to starts at once.
        let events: Vec<usize> =
            (0..start).filter(|&place| places[place].kind == Kind::Start).collect();
        let (kind, next) = if events.is_empty() {
            (Kind::Parallel, (0..start).filter(|place| !entered.contains(place)).collect())
        } else {
            (Kind::Exclusive, events)
        };
        let ends: Vec<bool> = places.iter().map(|place| place.kind == Kind::End).collect();
        let nothing = |kind, next| Place {
            name: "(start)".into(),
            part: Part::Sequence(Vec::new()),
            kind,
            next,
        };
        places.extend([nothing(kind, next), nothing(Kind::End, Vec::new())]);
        let (mut before, mut graph) =
            (vec![Vec::new(); end + 1], DiGraph::<(), ()>::from_edges([(end as u32, end as u32)]));
        for (from, place) in
            places[..end].iter_mut().enumerate().filter(|(_, place)| place.kind != Kind::End)
        {
            place.next.iter_mut().filter(|to| ends[**to]).for_each(|to| *to = end);
            place.next.extend(place.next.is_empty().then_some(end));
            for &to in &place.next {
                before[to].push(from);
                graph.add_edge(NodeIndex::new(to), NodeIndex::new(from), ());
            }
        }
        let dominators = simple_fast(&graph, NodeIndex::new(end));
        let meeting: Vec<_> =
            (0..=end).map(|place| dominators.immediate_dominator(NodeIndex::new(place))).collect();
        let net = Net {
            places,
            before,
            meeting: meeting.iter().map(|place| place.map_or(end, NodeIndex::index)).collect(),
        };
        let reached = net.within(&[start], end);
        match (0..start)
            .find(|place| !ends[*place] && (!reached.contains(place) || meeting[*place].is_none()))
        {
            Some(place) => Err((place, "is not on a path from the start to an end")),
            None => Ok(net),
        }
    }

    /// The places that are reached from `starts` before `stop`.
    fn within(&self, starts: &[usize], stop: usize) -> IndexSet<usize> {
        let (mut found, mut done): (IndexSet<usize>, _) =
            (starts.iter().copied().filter(|&place| place != stop).collect(), 0);
        while let Some(&place) = found.get_index(done) {
            found.extend(self.places[place].next.iter().filter(|&&next| next != stop));
            done += 1;
        }
        found
    }

    fn forks(&self, place: usize) -> bool {
        self.places[place].kind != Kind::Exclusive && self.places[place].next.len() > 1
    }

    fn joins(&self, place: usize) -> bool {
        self.places[place].kind == Kind::Parallel && self.before[place].len() > 1
    }

    pub fn flow(&self, draft: &mut Draft) -> Result<Part, Violation> {
        self.routes(self.places.len() - 2, self.places.len() - 1, draft, 0)
    }

    /// The way of one token from `start` until `stop`.
    fn routes(
        &self,
        start: usize,
        stop: usize,
        draft: &mut Draft,
        depth: usize,
    ) -> Result<Part, Violation> {
        // Places that do nothing and lead one way are passed over.
        let skip = |mut place: usize| {
            while place != stop
                && self.places[place].part.is_empty()
                && self.places[place].next.len() == 1
                && !self.joins(place)
            {
                place = self.places[place].next[0];
            }
            place
        };
        let mut found: IndexSet<usize> =
            Some(skip(start)).into_iter().filter(|&place| place != stop).collect();
        let (mut states, mut joined) = (Vec::new(), IndexSet::new());
        while let Some(&place) = found.get_index(states.len()) {
            let (own, meeting) = (&self.places[place], self.meeting[place]);
            if self.joins(place) && !joined.contains(&place) {
                return Err((place, "waits for branches that no one split starts together"));
            }
            let (part, next) = match self.forks(place) {
                true => {
                    joined.insert(meeting);
                    let parts = [own.part.clone(), self.branches(place, stop, draft, depth + 1)?];
                    let passes = meeting != stop && self.places[meeting].next.len() == 1;
                    (
                        Part::Sequence(parts.into_iter().filter(|part| !part.is_empty()).collect()),
                        vec![skip(if passes { self.places[meeting].next[0] } else { meeting })],
                    )
                }
                false => (own.part.clone(), own.next.iter().map(|&next| skip(next)).collect()),
            };
            found.extend(next.iter().filter(|&&next| next != stop));
            states.push((&own.name, part, next));
        }
        if states.iter().all(|(.., next)| next.len() == 1) {
            return Ok(Part::Sequence(
                states.into_iter().map(|state| state.1).filter(|part| !part.is_empty()).collect(),
            ));
        }
        let name = |place: usize| (place != stop).then(|| &self.places[place].name);
        let entry = |(own, part, next): (&String, Part, Vec<usize>)| {
            let mut branch = |(index, &to): (usize, &usize)| {
                // Even shares, to two places, that sum to 1.
                let digits = if next.len() > 20 { 1e6 } else { 100.0 };
                let share = (digits / next.len() as f64).floor();
                let share =
                    if index == 0 { digits - share * (next.len() - 1) as f64 } else { share }
                        / digits;
                let chance = draft.placeholder(
                    format!(
                        "the chance that `{own}` leads to {}",
                        name(to).map_or("the end".into(), |to| format!("`{to}`"))
                    ),
                    share,
                );
                format!(
                    "{{ p = {chance}{} }}",
                    name(to).map(|to| format!(", to = {}", quoted(to))).unwrap_or_default()
                )
            };
            let next = match next[..] {
                [only] => name(only).map_or("[]".into(), |name| quoted(name)),
                _ => format!(
                    "[{}]",
                    next.iter().enumerate().map(&mut branch).collect::<Vec<_>>().join(", ")
                ),
            };
            let (own, part) = (quoted(own), part.to_string());
            if own == part {
                format!("{own} = {next}")
            } else {
                format!("{own} = {{ flow = {part}, next = {next} }}")
            }
        };
        Ok(Part::Table("routes", states.into_iter().map(entry).collect()))
    }

    /// The branches from `split` until they have all met.
    fn branches(
        &self,
        split: usize,
        outer: usize,
        draft: &mut Draft,
        depth: usize,
    ) -> Result<Part, Violation> {
        let (starts, stop, end) =
            (&self.places[split].next, self.meeting[split], self.places.len() - 1);
        let inside = self.within(starts, stop);
        let enclosed = |&place: &usize| {
            self.before[place].iter().all(|from| *from == split || inside.contains(from))
        };
        if depth > DEPTH
            || inside.contains(&split)
            || !inside.iter().all(enclosed)
            || stop != end && !self.joins(stop)
        {
            return Err((
                split,
                "starts parallel branches that do not meet at one parallel gateway",
            ));
        }
        // Each entrance of the join needs a token, so a choice must have merged before it.
        let chooses = |&place: &usize| {
            self.places[place].kind == Kind::Exclusive && self.places[place].next.len() > 1
        };
        let skips = inside.iter().any(|place| {
            chooses(place)
                && self.meeting[*place] == stop
                && self
                    .within(&[*place], stop)
                    .iter()
                    .map(|&own| self.places[own].next.iter().filter(|&&to| to == stop).count())
                    .sum::<usize>()
                    > 1
        });
        if stop != end && (skips || stop != outer && !enclosed(&stop)) {
            return Err((stop, "waits for a branch that may never come"));
        }
        if starts.iter().map(|&start| self.within(&[start], stop).len()).sum::<usize>()
            == inside.len()
        {
            let parts = starts
                .iter()
                .map(|&start| Ok(self.routes(start, stop, draft, depth)?.to_string()))
                .collect::<Result<Vec<_>, _>>()?;
            return Ok(Part::Text(format!("{{ and = [{}] }}", parts.join(", "))));
        }
        if let Some(&place) = inside
            .iter()
            .find(|place| chooses(place) || self.before[**place].len() > 1 && !self.joins(**place))
        {
            return Err((place, "chooses or merges within parallel branches that cross"));
        }
        let waits_for_itself = |&&place: &&usize| {
            self.joins(place) && self.within(&self.places[place].next, stop).contains(&place)
        };
        if let Some(&place) = inside.iter().find(waits_for_itself) {
            return Err((place, "waits for a branch that comes after it"));
        }
        let task = |&place: &usize| {
            let after: Vec<String> = self.before[place]
                .iter()
                .filter(|&&from| from != split)
                .map(|&from| quoted(&self.places[from].name))
                .collect();
            format!(
                "{} = {{ flow = {}, after = [{}] }}",
                quoted(&self.places[place].name),
                self.places[place].part,
                after.join(", ")
            )
        };
        Ok(Part::Table("dag", inside.iter().map(task).collect()))
    }
}
