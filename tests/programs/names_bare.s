# Symbols as hand-written assembly leaves them. Every piece is 16 bytes long. It is read, not run.
	.file "names_bare.s"
	.text
	.globl _start, sized, __sized_alias, unsized, chosen
	.type _start, %function
	.type sized, %function
	.type __sized_alias, %function
	.type unsized, %function
	.type resolver, %function
	.type chosen, %gnu_indirect_function
_start:
	.skip 16
	.size _start, 16
__sized_alias:
sized:
	.skip 16
	.size sized, 16
	.size __sized_alias, 16
	.skip 16 # belongs to nothing
unsized:
	.skip 16
inner_label:
	.skip 16
chosen:
resolver:
	.skip 16
	.size chosen, 16
	.size resolver, 16
