use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::*;

const START: Duration = Duration::from_secs(1_800_000_000);
const DAY_MS: u64 = 86_400_000;

fn rule(limit: u64, period: u64, burst: u64) -> Rule {
    Rule { limit, period: Millis(period), burst, ban: None }
}

fn at(ms: u64) -> Duration {
    START + Duration::from_millis(ms)
}

fn allowed(remaining: u64) -> Verdict {
    Verdict { allowed: true, remaining, retry_after: Millis::ZERO }
}

fn refused(remaining: u64, retry_after: u64) -> Verdict {
    Verdict { allowed: false, remaining, retry_after: Millis(retry_after) }
}

/// From 1 to `10^digits`, with every order of magnitude as likely as the next.
fn any_size(rng: &mut SmallRng, digits: u32) -> u64 {
    let bound = 10_u64.pow(rng.random_range(0..=digits));
    rng.random_range(1..=bound)
}

/// Calls `check` before each of many takes under many rules, with the limiter, the rule, a cost and the time.
fn walk(may_ban: bool, mut check: impl FnMut(Limiter, &Rule, u64, Duration)) {
    for seed in 0..500 {
        let rng = &mut SmallRng::seed_from_u64(seed);
        let mut rule = rule(any_size(rng, 9), any_size(rng, 8), any_size(rng, 4));
        rule.ban = (may_ban && rng.random()).then(|| Millis(any_size(rng, 6)));
        let (mut limiter, mut now) = (Limiter::default(), START);
        let burst_ns = (rule.period.0 * NS_PER_MS / rule.limit + 1) * rule.burst;
        for _ in 0..200 {
            now += Duration::from_nanos(rng.random_range(0..=burst_ns.min(1 << 50) / 2));
            let cost = rng.random_range(0..=rule.burst);
            check(limiter, &rule, cost, now);
            limiter.take(&rule, cost, now);
        }
    }
}

#[test]
fn a_burst_passes_at_once_and_is_earned_back_unit_by_unit() {
    let (mut limiter, rule) = (Limiter::default(), rule(10, 1_000, 3));
    let verdicts = [0, 0, 0, 0, 99, 100, 10_000].map(|ms| limiter.take(&rule, 1, at(ms)));
    assert_eq!(
        verdicts,
        [allowed(2), allowed(1), allowed(0), refused(0, 100), refused(0, 1), allowed(0), allowed(2)]
    );
    assert_eq!(limiter.take(&rule, 3, at(10_000)), refused(2, 100));
}

#[test]
fn it_is_exact_from_one_a_day_to_ten_million_a_second() {
    for (limit, period) in [(1, DAY_MS), (7, DAY_MS), (3, 1_000), (9_999_991, 1_000), (10_000_000, 1_000)] {
        let (mut limiter, rule) = (Limiter::default(), rule(limit, period, limit + 1));
        let mut taken = 0;
        // A greedy caller, at times that fall between the units.
        for ms in (0..100 * period).step_by(period as usize / 100 + 1) {
            let due = rule.burst + ms * limit / period - taken;
            if due > 0 {
                assert_eq!(limiter.take(&rule, due, at(ms)), allowed(0), "{rule:?} at {ms}");
            }
            assert!(!limiter.take(&rule, 1, at(ms)).allowed, "{rule:?} at {ms}");
            taken += due;
        }
    }
}

#[test]
fn single_units_do_not_drift_when_a_unit_is_no_whole_nanosecond() {
    let (mut limiter, rule) = (Limiter::default(), rule(7_000_003, 1_000, 10));
    let every_50_ns = (0..=2_000_000).map(|step| START + Duration::from_nanos(step * 50));
    assert_eq!(every_50_ns.filter(|now| limiter.take(&rule, 1, *now).allowed).count(), 10 + 700_000);
}

#[test]
fn a_retry_at_the_promised_time_succeeds_and_not_before() {
    let mut refusals = 0;
    walk(true, |mut limiter, rule, cost, now| {
        let verdict = limiter.take(rule, cost, now);
        if !verdict.allowed {
            let passes_after = |ms| { limiter }.take(rule, cost, now + Duration::from_millis(ms)).allowed;
            let promised = verdict.retry_after.0;
            assert!(passes_after(promised) && !passes_after(promised - 1), "{rule:?} {limiter:?}");
            refusals += 1;
        }
    });
    assert!(refusals > 10_000, "{refusals}");
}

#[test]
fn what_remains_can_be_taken_and_no_more() {
    walk(false, |mut limiter, rule, cost, now| {
        let Verdict { remaining, .. } = limiter.take(rule, cost, now);
        assert!(remaining == 0 || { limiter }.take(rule, remaining, now) == allowed(0));
        assert!(remaining == rule.burst || !limiter.take(rule, remaining + 1, now).allowed);
    });
}

#[test]
fn a_question_or_a_refusal_takes_nothing() {
    walk(false, |before, rule, cost, now| {
        let mut limiter = before;
        assert_eq!(limiter.take(rule, 0, now).allowed, { before }.take(rule, 1, now).allowed);
        assert_eq!(limiter, before);
        assert!(limiter.take(rule, cost, now).allowed || limiter == before);
    });
}

#[test]
fn the_key_may_go_once_it_answers_as_a_new_one() {
    walk(true, |limiter, rule, _, _| {
        let passes_whole_burst = |ms| { limiter }.take(rule, rule.burst, Duration::from_millis(ms)).allowed;
        let needed_until = limiter.needed_until().0;
        assert!(passes_whole_burst(needed_until));
        assert!(limiter == Limiter::default() || !passes_whole_burst(needed_until - 2));
    });
}

#[test]
fn the_first_refusal_bans_and_later_ones_do_not_prolong_it() {
    for cost in [0, 1] {
        let (mut limiter, rule) = (Limiter::default(), Rule { ban: Some(Millis(5_000)), ..rule(1, 100, 1) });
        assert!(limiter.take(&rule, 1, at(0)).allowed);
        let verdicts = [10, 1_000, 5_009, 5_010].map(|ms| limiter.take(&rule, cost, at(ms)));
        assert_eq!(verdicts, [refused(0, 5_000), refused(0, 4_010), refused(0, 1), allowed(1 - cost)]);
    }
}

#[test]
fn a_ban_replaces_any_other_and_forgives_no_debt() {
    let (mut limiter, rule) = (Limiter::default(), rule(1, 1_000, 1));
    assert!(limiter.take(&rule, 1, at(0)).allowed);
    limiter.ban(Millis(60_000), at(0));
    assert_eq!(limiter.take(&rule, 1, at(0)), refused(0, 60_000));
    limiter.ban(Millis(10), at(0));
    assert_eq!(limiter.take(&rule, 1, at(10)), refused(0, 990));
}

#[test]
fn the_most_extreme_rules_can_follow_each_other_on_one_key() {
    let (most, longest) = (*limits::RATE.end(), Millis::LONGEST.0);
    let rules = [rule(1, longest, 1), rule(most, 1, most), rule(most, longest, most), rule(1, 1, longest)];
    for (first, second) in rules.iter().flat_map(|first| rules.iter().map(move |second| (first, second))) {
        let mut limiter = Limiter::default();
        assert!(first.refills_in_time());
        assert_eq!(limiter.take(first, first.burst, START), allowed(0));
        let owed =
            (first.burst.min(second.burst) as u128 * second.period.0 as u128).div_ceil(second.limit as u128);
        assert_eq!(limiter.take(second, second.burst, START).retry_after, Millis(owed as u64));
    }
    assert!(!rule(1, longest, 2).refills_in_time());
}

#[test]
fn the_units_in_use_carry_over_to_a_new_rule_and_come_back_at_its_rate() {
    let mut limiter = Limiter::default();
    assert_eq!(limiter.take(&rule(10, DAY_MS, 10), 4, at(0)), allowed(6));
    assert_eq!({ limiter }.take(&rule(1_000, 60_000, 1_000), 1, at(0)), allowed(995));
    let tighter = rule(1, 1_000, 2);
    assert_eq!(
        [0, 999, 1_000].map(|ms| limiter.take(&tighter, 1, at(ms))),
        [refused(0, 1_000), refused(0, 1), allowed(0)]
    );
    assert_eq!(
        limiter.take(&rule(10, DAY_MS, 10), 6, at(1_500)),
        allowed(0),
        "one and a half, and two from before"
    );
}

#[test]
fn callers_who_take_turns_with_two_rules_get_about_what_the_larger_allows() {
    for smaller in [rule(50, 100_000, 50), rule(100, 100_000, 99), rule(1, 1_000, 1)] {
        let (mut limiter, rules) = (Limiter::default(), [rule(100, 100_000, 100), smaller]);
        let allowed =
            (0..100_000).filter(|ms| limiter.take(&rules[*ms as usize % 2], 1, at(*ms)).allowed).count();
        assert!((170..=200).contains(&allowed), "{smaller:?}: {allowed}");
    }
}

#[test]
fn what_a_smaller_burst_had_no_room_for_is_forgotten_once_the_bucket_is_whole() {
    let (mut limiter, larger, smaller) = (Limiter::default(), rule(10, DAY_MS, 10), rule(1, 1_000, 1));
    limiter.take(&larger, 10, at(0));
    assert_eq!([0, 1_000].map(|ms| limiter.take(&smaller, 1, at(ms))), [refused(0, 1_000), allowed(0)]);
    assert_eq!(limiter.take(&larger, 1, at(1_000)), allowed(8));
}

#[test]
fn a_retry_under_a_new_rule_succeeds_at_the_promised_time_and_not_before() {
    let (rng, mut refusals) = (&mut SmallRng::seed_from_u64(1), 0);
    walk(false, |mut limiter, _, _, now| {
        let new = rule(any_size(rng, 9), any_size(rng, 8), any_size(rng, 2));
        let promised = limiter.take(&new, new.burst, now).retry_after.0;
        if promised > 0 {
            let passes_after =
                |ms| { limiter }.take(&new, new.burst, now + Duration::from_millis(ms)).allowed;
            assert!(passes_after(promised) && !passes_after(promised - 1), "{new:?} {limiter:?}");
            assert!(promised <= (new.burst * new.period.0).div_ceil(new.limit), "{new:?} {limiter:?}");
            refusals += 1;
        }
    });
    assert!(refusals > 10_000, "{refusals}");
}

#[test]
fn a_limit_of_version_1_keeps_its_time_up_to_a_whole_burst() {
    let record = journal::encode(&(nanos(at(5_000)), 0_u64, 10_u64, 0_u64));
    let stored = || Limiter::read_older(1, &record).unwrap();
    assert_eq!(stored().take(&rule(10, 10_000, 10), 1, at(0)), allowed(4));
    assert_eq!(stored().take(&rule(10, 1_000, 10), 1, at(0)), refused(0, 100));
}

#[test]
fn a_clock_that_steps_back_gives_nothing_away() {
    let (mut limiter, rule) = (Limiter::default(), rule(1, 1_000, 1));
    assert!(limiter.take(&rule, 1, at(5_000)).allowed);
    assert_eq!(limiter.take(&rule, 1, at(0)), refused(0, 6_000));
}
