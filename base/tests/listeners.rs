//! Listeners that race, or that use the property that calls them.

use std::{
    sync::{Arc, OnceLock, mpsc},
    thread,
};

use rulecast_base::{ListenerId, Property};

fn record(property: &Property<u32>) -> (ListenerId, mpsc::Receiver<u32>) {
    let (sender, heard) = mpsc::channel();
    (property.add_listener(move |value: &u32| sender.send(*value).unwrap()), heard)
}

#[test]
fn racing_updates_reach_every_listener_in_one_order() {
    let property = Property::new();
    let [first, second] = [(); 2].map(|()| record(&property).1);
    thread::scope(|scope| {
        for start in [0, 500, 1000, 1500] {
            let property = &property;
            scope.spawn(move || {
                (start..start + 500).for_each(|n| assert_eq!(property.update_value(n), Ok(true)));
            });
        }
    });
    let heard: Vec<_> = first.try_iter().collect();
    assert_eq!(heard, second.try_iter().collect::<Vec<_>>());
    assert_eq!((heard.len(), heard.last()), (2000, property.value().as_deref()));
}

#[test]
fn a_listener_that_corrects_the_value_has_the_last_word() {
    let property = Property::new();
    let inner = property.clone();
    property.add_listener(move |value: &u32| _ = inner.update_value(10.min(*value)));
    let (_, heard) = record(&property);
    property.update_value(99).unwrap();
    assert_eq!(heard.try_iter().collect::<Vec<_>>(), [10]);
}

#[test]
fn a_listener_that_another_removes_is_not_called() {
    let property = Property::new();
    let victim = Arc::new(OnceLock::new());
    let (inner, target) = (property.clone(), victim.clone());
    property.add_listener(move |_: &u32| inner.remove_listener(*target.wait()));
    let (id, heard) = record(&property);
    victim.set(id).unwrap();
    property.update_value(1).unwrap();
    assert!(heard.try_recv().is_err());
}
