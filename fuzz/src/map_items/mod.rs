//! Map items as they arrive through the ABI. The input is a series of constructs, whose arrays
//! are built over real host memory, decoded, and run on a simulated device.

mod arrays;
mod decoded;
mod host;
mod item;
mod machine;

use arbitrary::{Result, Unstructured};
use offsim_decode::items::Bits;
use offsim_runtime::mapping::{MapItem, MapType};

use self::arrays::Construct;
use self::host::Host;
use self::item::Strides;
use self::machine::{Machine, State};

const MOST_CONSTRUCTS: usize = 12;

#[derive(Clone, Copy)]
enum Directive {
    EnterData,
    ExitData,
    Update,
    /// Perhaps with an update inside.
    Data,
    Target,
}

/// Checks one input.
pub fn run(input: &[u8]) {
    run_program(&mut Unstructured::new(input)).expect("an input that runs out goes on with zeros");
}

fn run_program(input: &mut Unstructured<'_>) -> Result<()> {
    use Directive::*;
    let setup = *input.choose(&machine::SETUPS)?;
    let host = Host::new(input)?;
    let machine = Machine::new(setup, &host);
    for _ in 0..MOST_CONSTRUCTS {
        if input.is_empty() {
            break;
        }
        match input.choose(&[EnterData, ExitData, Update, Data, Target])? {
            EnterData => _ = enter(&machine, &mut Construct::new(input, &host, Strides::Never)?),
            ExitData => _ = exit(&machine, &Construct::new(input, &host, Strides::Never)?),
            Update => update(&machine, input, &host)?,
            Data => data(&machine, input, &host)?,
            Target => target(&machine, &Construct::new(input, &host, Strides::Never)?),
        }
    }
    machine.finish();
    Ok(())
}

fn enter(machine: &Machine<'_>, construct: &mut Construct) -> Option<()> {
    let (clauses, lookups) = construct.data()?;
    let items: Vec<_> = lookups.iter().map(|lookup| lookup.item).collect();
    for (lookup, address) in lookups.iter().zip(machine.enter(&clauses, &items)?) {
        construct.answer(lookup, address.map_or(lookup.if_unmapped, |address| address.0));
    }
    Some(())
}

fn exit(machine: &Machine<'_>, construct: &Construct) -> Option<()> {
    machine.exit(&construct.exit_items()?)
}

fn update(machine: &Machine<'_>, input: &mut Unstructured<'_>, host: &Host) -> Result<()> {
    if let Some(items) = Construct::new(input, host, Strides::Allowed)?.motion() {
        machine.update(&items);
    }
    Ok(())
}

fn data(machine: &Machine<'_>, input: &mut Unstructured<'_>, host: &Host) -> Result<()> {
    let mut construct = Construct::new(input, host, Strides::Never)?;
    let before = machine.state();
    let Some(()) = enter(machine, &mut construct) else { return Ok(()) };
    if input.arbitrary()? {
        update(machine, input, host)?;
    }
    construct.remove_bits(Bits::PRESENT);
    let items = construct.exit_items().expect("they were decoded for the entry");
    check_exit_undoes_entry(machine, &items, &before);
    Ok(())
}

/// This platform runs no images, so a region's clauses are entered and left around no kernel.
fn target(machine: &Machine<'_>, construct: &Construct) {
    let Some(region) = construct.region() else { return };
    let before = machine.state();
    if machine.enter(&region.clauses, &[]).is_some() {
        let at_exit =
            |item: &MapItem| MapItem { map_type: item.map_type - MapType::PRESENT, ..*item };
        let items: Vec<_> = region.clauses.items.iter().map(at_exit).collect();
        check_exit_undoes_entry(machine, &items, &before);
    }
}

fn check_exit_undoes_entry(machine: &Machine<'_>, items: &[MapItem], before: &State) {
    // OpenMP does not say which of several mappings stands for an item that spans them.
    let is_exempt = |item: &MapItem| {
        item.map_type.contains(MapType::DELETE) || machine.mappings_under(item.span) > 1
    };
    let must_undo = !items.iter().any(is_exempt);
    let left = machine.exit(items);
    if must_undo {
        assert!(left.is_some(), "{items:?} cannot be left, from {before:?}");
        assert_eq!(machine.state(), *before, "leaving {items:?} does not undo entering");
    }
}
