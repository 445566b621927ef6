/* What the declarations need. Include <ppaml/tracer.h>, not this file. */
#ifndef PPAML_TRACER_INTERNAL_H
#define PPAML_TRACER_INTERNAL_H

/* The 2014 header brought these in through libotf's, and programs rely on that. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Calling past the PLT saves a jump on every event. */
#if defined(__has_attribute) && defined(__ELF__)
#if __has_attribute(noplt)
#define PPAML_API __attribute__((noplt))
#endif
#endif
#ifndef PPAML_API
#define PPAML_API
#endif

#endif
