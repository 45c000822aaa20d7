//! The process-wide state of: tracy.

pub(super) fn start_if_asked() {}

pub(super) fn stop() {}

pub(super) fn forked() {}

pub(super) fn hold_for_viewer() {}
pub fn start() -> bool {
    false
}
pub fn is_connected() -> bool {
    false
}
pub fn keep_app_info(_: &mut super::Monitor, _: &str) {}
pub fn send_frame_image(_: &[u8], _: u16, _: u16, _: u8, _: bool) {}
