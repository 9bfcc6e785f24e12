//! The state machine against OTP's table, and against random histories.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use proptest::prelude::{Just, ProptestConfig, any, prop_oneof, proptest};
use proptest::strategy::Strategy as Generator;
use proptest::test_runner::RngSeed;

use super::Strategy::*;
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn leaf(name: &str, restart: Restart) -> Node {
    Node::Leaf(Leaf { name: name.into(), policy: Policy { restart, budget: None }, after: vec![] })
}

fn budgeted(name: &str, max_restarts: u32, exhausted: Exhausted) -> Node {
    let intensity = Intensity { max_restarts, period: 600 * SECOND };
    let budget = Some(Budget { intensity, backoff: SECOND, exhausted });
    let policy = Policy { restart: Restart::Permanent, budget };
    Node::Leaf(Leaf { name: name.into(), policy, after: vec![] })
}

fn permanent(names: &str) -> Vec<Node> {
    names.split(' ').map(|name| leaf(name, Restart::Permanent)).collect()
}

fn group(name: &str, strategy: Strategy, children: Vec<Node>) -> Group {
    Group { name: name.into(), strategy, children, ..Group::default() }
}

/// A tree whose leaves do as they are told at once.
struct Obedient {
    tree: Tree,
    now: Instant,
}

impl Obedient {
    fn start(top: Group) -> Self {
        let mut this = Self { tree: Tree::new(top), now: Instant::now() };
        this.run(None);
        this
    }

    /// What happens until all is quiet: `+` starts, `-` stops, `!` fails, `^` gives up.
    /// Effects of one step are joined; steps are separated by a space.
    fn run(&mut self, event: Option<Event>) -> String {
        let mut steps = Vec::new();
        let mut effects = self.tree.step(event, self.now);
        while !effects.is_empty() {
            let (words, answers): (String, Vec<_>) = (effects.iter())
                .map(|effect| match effect {
                    Effect::Start(x) | Effect::Restart(x) => {
                        (format!("+{x}"), Some(Event::Started(x)))
                    }
                    Effect::Stop(x) => (format!("-{x}"), Some(Event::Exited(x, Exit::Crash))),
                    Effect::Failed(x) => (format!("!{x}"), None),
                    Effect::GaveUp(x) => (format!("^{x}"), None),
                })
                .unzip();
            steps.push(words);
            effects = self.tree.step(answers.into_iter().flatten(), self.now);
        }
        steps.join(" ")
    }

    fn crash(&mut self, name: &str) -> String {
        self.run(Some(Event::Exited(name, Exit::Crash)))
    }

    /// Moves to the next deadline; gives the wait in seconds and what happens then.
    fn wait(&mut self) -> (u64, String) {
        let deadline = self.tree.deadline(self.now).expect("a deadline");
        let waited = deadline - std::mem::replace(&mut self.now, deadline);
        (waited.as_secs(), self.run(None))
    }
}

#[test]
fn strategies_stop_in_reverse_and_start_in_order() {
    for (strategy, expected) in
        [(OneForOne, "+b"), (RestForOne, "-d -c +b +c +d"), (OneForAll, "-d -c -a +a +b +c +d")]
    {
        let mut tree = Obedient::start(group("top", strategy, permanent("a b c d")));
        assert_eq!(tree.crash("b"), expected, "{strategy:?}");
    }
}

#[test]
fn only_an_exit_that_earns_a_restart_touches_siblings() {
    use {Exit::*, Restart::*};
    let restarted = "-a +a +b";
    for (restart, expected) in
        [(Permanent, [restarted; 3]), (Transient, ["", "", restarted]), (Temporary, [""; 3])]
    {
        for (exit, expected) in [Normal, Shutdown, Crash].into_iter().zip(expected) {
            let children = vec![leaf("a", Permanent), leaf("b", restart)];
            let mut tree = Obedient::start(group("top", OneForAll, children));
            assert_eq!(tree.run(Some(Event::Exited("b", exit))), expected, "{restart:?} {exit:?}");
        }
    }
}

#[test]
fn a_group_restart_revives_the_finished_but_not_the_temporary_or_the_stopped() {
    use Restart::*;
    let children = vec![
        leaf("a", Permanent),
        leaf("b", Transient),
        leaf("c", Temporary),
        leaf("d", Permanent),
    ];
    let mut tree = Obedient::start(group("top", OneForAll, children));
    tree.run(Some(Event::Exited("b", Exit::Normal)));
    tree.run(Some(Event::Stop("d", Goal::Stopped)));
    assert_eq!(tree.crash("a"), "-c +a +b");
}

#[test]
fn unordered_children_start_and_stop_together() {
    let mut children = permanent("a b");
    children.insert(
        0,
        Node::Leaf(Leaf { name: "c".into(), after: vec!["b".into()], ..Leaf::default() }),
    );
    let mut tree =
        Obedient { tree: Tree::new(group("top", OneForOne, children)), now: Instant::now() };
    assert_eq!(tree.run(None), "+b+a +c");
    assert_eq!(tree.run(Some(Event::StopAll)), "-a-c -b");
    assert!(tree.tree.is_over());
}

#[test]
fn intensity_is_shared_slides_and_counts_a_group_restart_once() {
    let inner =
        Group { intensity: Some(Intensity::DEFAULT), ..group("g", OneForAll, permanent("a b")) };
    let transient =
        Group { policy: Policy { restart: Restart::Transient, budget: None }, ..inner.clone() };
    for (inner, expected) in [(inner, "^g-c -b +a +b +c"), (transient, "^g-b")] {
        let children = vec![Node::Group(inner), leaf("c", Restart::Permanent)];
        let mut tree = Obedient::start(group("top", RestForOne, children));
        assert_eq!(tree.crash("b"), "-a +a +b");
        tree.now += 5 * SECOND;
        assert_eq!(tree.crash("b"), "-a +a +b");
        assert_eq!(tree.crash("a"), expected);
    }
}

#[test]
fn backoff_doubles_and_a_failed_child_gets_one_more_try() {
    let fail = Exhausted::Fail { cool_off: 900 * SECOND };
    let children = vec![budgeted("a", 9, fail), leaf("b", Restart::Permanent)];
    let mut tree = Obedient::start(group("top", OneForOne, children));
    assert_eq!(tree.crash("a"), "+a");
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        assert_eq!(tree.crash("a"), "");
        assert_eq!(tree.wait(), (seconds, "+a".into()));
    }
    for _ in 0..2 {
        assert_eq!(tree.crash("a"), "!a");
        assert_eq!(tree.wait(), (900, "+a".into()));
    }
    tree.now += 600 * SECOND;
    assert_eq!(tree.crash("a"), "+a");
}

#[test]
fn escalation_restarts_the_group_with_fresh_budgets() {
    let inner = vec![budgeted("a", 1, Exhausted::Escalate), leaf("b", Restart::Permanent)];
    let children = vec![Node::Group(group("g", OneForOne, inner)), leaf("c", Restart::Permanent)];
    let mut tree = Obedient::start(group("top", OneForOne, children));
    for _ in 0..2 {
        assert_eq!(tree.crash("a"), "+a");
        assert_eq!(tree.crash("a"), "^g-b +a+b");
    }
}

#[test]
fn held_restarts_wait_but_a_kick_does_not() {
    let mut tree = Obedient::start(group("top", RestForOne, permanent("a b")));
    tree.run(Some(Event::HoldRestarts));
    assert_eq!(tree.crash("a"), "");
    assert_eq!(tree.run(Some(Event::Kick("b"))), "-b +b");
    assert_eq!(tree.run(Some(Event::ReleaseRestarts)), "-b +a +b");
}

#[test]
fn reshaping_starts_only_what_is_new() {
    let mut tree = Obedient::start(group("top", OneForOne, permanent("a b")));
    tree.tree.reshape(group("top", RestForOne, permanent("b new a")));
    assert_eq!(tree.run(None), "+new");
    assert_eq!(tree.crash("new"), "-a +new +a");
}

/// Something that can happen to the leaf with this index, or to the whole tree.
#[derive(Clone, Debug)]
enum Happening {
    Obeys(usize),
    Exits(usize, Exit),
    IsStopped(usize),
    IsStarted(usize),
    IsKicked(usize),
    Hold(bool),
    Seconds(u32),
}

fn happenings() -> impl Generator<Value = Vec<Happening>> {
    use Happening::*;
    let (who, exit) = (|| 0..64usize, prop_oneof![Just(Exit::Crash), Just(Exit::Normal)]);
    let one = prop_oneof![
        12 => who().prop_map(Obeys),
        5 => (who(), exit).prop_map(|(who, exit)| Exits(who, exit)),
        1 => who().prop_map(IsStopped),
        1 => who().prop_map(IsStarted),
        1 => who().prop_map(IsKicked),
        1 => any::<bool>().prop_map(Hold),
        2 => (0..40u32).prop_map(Seconds),
    ];
    proptest::collection::vec(one, 0..200)
}

fn trees() -> impl Generator<Value = Group> {
    use Restart::*;
    let intensity =
        || (0..4u32).prop_map(|max_restarts| Intensity { max_restarts, period: 30 * SECOND });
    let policy = move || {
        let exhausted =
            prop_oneof![Just(Exhausted::Escalate), Just(Exhausted::Fail { cool_off: 20 * SECOND })];
        let budget = (intensity(), exhausted).prop_map(|(intensity, exhausted)| Budget {
            intensity,
            backoff: SECOND,
            exhausted,
        });
        let restart = prop_oneof![4 => Just(Permanent), 1 => Just(Transient), 1 => Just(Temporary)];
        (restart, proptest::option::of(budget))
            .prop_map(|(restart, budget)| Policy { restart, budget })
    };
    let groups_of = move |child: proptest::strategy::BoxedStrategy<Node>| {
        let strategy = prop_oneof![Just(OneForOne), Just(OneForAll), Just(RestForOne)];
        (
            strategy,
            proptest::option::of(intensity()),
            policy(),
            proptest::collection::vec(child, 1..4),
        )
            .prop_map(|(strategy, intensity, policy, children)| Group {
                name: String::new(),
                strategy,
                intensity,
                policy,
                children,
            })
    };
    let leaves = policy().prop_map(|policy| Node::Leaf(Leaf { policy, ..Leaf::default() }));
    groups_of(
        leaves
            .prop_recursive(2, 12, 3, move |inner| groups_of(inner).prop_map(Node::Group))
            .boxed(),
    )
}

/// What an observer outside the machine knows, and holds it to.
#[derive(Default)]
struct World {
    policies: BTreeMap<String, Policy>,
    /// Pairs of leaves, the first of which starts before the second.
    order: Vec<(String, String)>,
    phases: BTreeMap<String, Phase>,
    stopped: BTreeSet<String>,
    is_held: bool,
}

impl World {
    /// Names the leaves and returns them.
    fn survey(&mut self, group: &mut Group) -> Vec<String> {
        let mut all: Vec<String> = Vec::new();
        for child in &mut group.children {
            let names = match child {
                Node::Group(group) => self.survey(group),
                Node::Leaf(leaf) => {
                    leaf.name = format!("leaf{}", self.policies.len());
                    self.policies.insert(leaf.name.clone(), leaf.policy);
                    self.phases.insert(leaf.name.clone(), Phase::Down);
                    vec![leaf.name.clone()]
                }
            };
            for earlier in all.iter().filter(|_| group.strategy != OneForOne) {
                self.order.extend(names.iter().map(|later| (earlier.clone(), later.clone())));
            }
            all.extend(names);
        }
        all
    }

    fn obey(&mut self, name: &str) -> Option<fn(&str) -> Event> {
        let phase = self.phases.get_mut(name)?;
        let (next, answer): (_, fn(&str) -> Event) = match phase {
            Phase::Starting => (Phase::Up, |name| Event::Started(name)),
            Phase::Stopping => (Phase::Down, |name| Event::Exited(name, Exit::Crash)),
            _ => return None,
        };
        *phase = next;
        Some(answer)
    }

    fn check(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match &effect {
                Effect::Start(name) | Effect::Restart(name) => {
                    assert_eq!(self.phases[name], Phase::Down, "{name} would run twice");
                    assert!(!self.stopped.contains(name), "{name} was stopped");
                    if matches!(effect, Effect::Restart(_)) {
                        assert!(!self.is_held, "{name} restarted during a hold");
                        assert_ne!(self.policies[name].restart, Restart::Temporary);
                    }
                    self.phases.insert(name.clone(), Phase::Starting);
                }
                Effect::Stop(name) => {
                    assert!(matches!(self.phases[name], Phase::Starting | Phase::Up), "{name}");
                    for (_, later) in self.order.iter().filter(|(earlier, _)| earlier == name) {
                        assert_ne!(self.phases[later], Phase::Stopping, "{name} before {later}");
                    }
                    self.phases.insert(name.clone(), Phase::Stopping);
                }
                Effect::Failed(_) | Effect::GaveUp(_) => {}
            }
        }
    }

    fn settle(&mut self, tree: &mut Tree, now: &mut Instant) {
        let names: Vec<String> = self.phases.keys().cloned().collect();
        for _ in 0..1000 {
            match names.iter().find_map(|name| Some(self.obey(name)?(name))) {
                Some(event) => self.check(tree.step([event], *now)),
                None => {
                    let Some(deadline) = tree.deadline(*now) else { return };
                    *now = deadline;
                    self.check(tree.step(None, *now));
                }
            }
        }
        panic!("the tree never settles");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(500) })]

    #[test]
    fn any_history_keeps_the_rules_and_settles(mut top in trees(), history in happenings()) {
        let mut world = World::default();
        let names = world.survey(&mut top);
        let (mut tree, mut now) = (Tree::new(top), Instant::now());
        world.check(tree.step(None, now));

        for happening in history {
            let name = |index: usize| names[index % names.len()].as_str();
            let event = match happening {
                Happening::Obeys(who) => world.obey(name(who)).map(|answer| answer(name(who))),
                Happening::Exits(who, exit) => {
                    world.phases.insert(name(who).into(), Phase::Down);
                    Some(Event::Exited(name(who), exit))
                }
                Happening::IsStopped(who) => {
                    world.stopped.insert(name(who).into());
                    Some(Event::Stop(name(who), Goal::Stopped))
                }
                Happening::IsStarted(who) => {
                    world.stopped.remove(name(who));
                    Some(Event::Start(name(who)))
                }
                Happening::IsKicked(who) => {
                    world.stopped.remove(name(who));
                    Some(Event::Kick(name(who)))
                }
                Happening::Hold(is_held) => {
                    world.is_held = is_held;
                    Some(if is_held { Event::HoldRestarts } else { Event::ReleaseRestarts })
                }
                Happening::Seconds(seconds) => {
                    now += seconds * SECOND;
                    None
                }
            };
            world.check(tree.step(event, now));
        }

        // Left in peace, everything comes back that has not finished or been stopped.
        world.is_held = false;
        world.check(tree.step([Event::ReleaseRestarts], now));
        world.settle(&mut tree, &mut now);
        for name in &names {
            let (phase, goal) = tree.state(name).unwrap();
            assert_eq!(phase, world.phases[name]);
            assert_eq!(goal == Goal::Stopped, world.stopped.contains(name));
            assert_eq!(phase == Phase::Up, !matches!(goal, Goal::Finished | Goal::Stopped), "{name}");
        }
        world.check(tree.step([Event::StopAll], now));
        world.settle(&mut tree, &mut now);
        assert!(tree.is_over() && world.phases.values().all(|&phase| phase == Phase::Down));
    }
}
