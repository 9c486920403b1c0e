/* QEMU's `virt` board. It loads the whole program into zeroed RAM, and starts every core at its base. */
ENTRY(start)
SECTIONS
{
  . = 0x80000000;
  .text : { KEEP(*(.text.start)) *(.text .text.*) }
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
  .data : ALIGN(4K) { *(.data .data.* .sdata .sdata.*) }
  .bss : { *(.bss .bss.* .sbss .sbss.*) }
  stacks = ALIGN(4K);
  /DISCARD/ : { *(.eh_frame) }
}
