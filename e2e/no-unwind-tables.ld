/* A panic aborts and the binary has no symbols, so Rust's unwind tables serve no purpose. Under fat LTO,
   -C force-unwind-tables=no does not remove them. The C libraries keep theirs, since the unwinder needs its own. */
SECTIONS { /DISCARD/ : { *.rcgu.o(.eh_frame) } } INSERT AFTER .text;
