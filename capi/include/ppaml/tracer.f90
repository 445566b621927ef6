! ppamltracer for Fortran 2003 and later. Compile this file with your program, and link with the C library.
! Each function returns 0, or the C function's error code. Blanks at the end of a name are dropped.
module ppaml_tracer
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: ppaml_tracer_init, ppaml_tracer_init_from_env, ppaml_tracer_flush, ppaml_tracer_done, ppaml_tracer_name_lane
  public :: ppaml_phase_init, ppaml_phase_start, ppaml_phase_stop, ppaml_span_begin, ppaml_span_end
  public :: ppaml_counter_init, ppaml_counter_sample, ppaml_last_error

  type, bind(c), public :: ppaml_tracer_t
    integer(c_int64_t) :: opaque(2) = 0
  end type
  type, bind(c), public :: ppaml_phase_t
    integer(c_int64_t) :: opaque(2) = 0
  end type
  type, bind(c), public :: ppaml_span_t
    integer(c_int64_t) :: opaque(2) = 0
  end type
  type, bind(c), public :: ppaml_counter_t
    integer(c_int64_t) :: opaque(2) = 0
  end type

  interface
    integer(c_int) function ppaml_tracer_init_from_env(tracer) bind(c)
      import
      type(ppaml_tracer_t), intent(out) :: tracer
    end function
    integer(c_int) function ppaml_tracer_flush(tracer) bind(c)
      import
      type(ppaml_tracer_t), intent(in) :: tracer
    end function
    integer(c_int) function ppaml_tracer_done(tracer) bind(c)
      import
      type(ppaml_tracer_t), intent(inout) :: tracer
    end function
    integer(c_int) function ppaml_phase_start(phase) bind(c)
      import
      type(ppaml_phase_t), intent(in) :: phase
    end function
    integer(c_int) function ppaml_phase_stop(phase) bind(c)
      import
      type(ppaml_phase_t), intent(in) :: phase
    end function
    integer(c_int) function ppaml_span_begin(phase, span) bind(c)
      import
      type(ppaml_phase_t), intent(in) :: phase
      type(ppaml_span_t), intent(out) :: span
    end function
    integer(c_int) function ppaml_span_end(span) bind(c)
      import
      type(ppaml_span_t), intent(in) :: span
    end function
    integer(c_int) function ppaml_counter_sample(counter, sample) bind(c)
      import
      type(ppaml_counter_t), intent(in) :: counter
      real(c_double), value :: sample
    end function
    integer(c_int) function c_tracer_init(tracer, name) bind(c, name="ppaml_tracer_init")
      import
      type(ppaml_tracer_t), intent(out) :: tracer
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_name_lane(tracer, name) bind(c, name="ppaml_tracer_name_lane")
      import
      type(ppaml_tracer_t), intent(in) :: tracer
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_phase_init(tracer, phase, name) bind(c, name="ppaml_phase_init")
      import
      type(ppaml_tracer_t), intent(in) :: tracer
      type(ppaml_phase_t), intent(out) :: phase
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_counter_init(tracer, counter, name) bind(c, name="ppaml_counter_init")
      import
      type(ppaml_tracer_t), intent(in) :: tracer
      type(ppaml_counter_t), intent(out) :: counter
      character(kind=c_char), intent(in) :: name(*)
    end function
    type(c_ptr) function c_last_error() bind(c, name="ppaml_last_error")
      import
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  integer function ppaml_tracer_init(tracer, base)
    type(ppaml_tracer_t), intent(out) :: tracer
    character(*), intent(in) :: base
    ppaml_tracer_init = c_tracer_init(tracer, trim(base)//c_null_char)
  end function

  integer function ppaml_tracer_name_lane(tracer, name)
    type(ppaml_tracer_t), intent(in) :: tracer
    character(*), intent(in) :: name
    ppaml_tracer_name_lane = c_name_lane(tracer, trim(name)//c_null_char)
  end function

  integer function ppaml_phase_init(tracer, phase, name)
    type(ppaml_tracer_t), intent(in) :: tracer
    type(ppaml_phase_t), intent(out) :: phase
    character(*), intent(in) :: name
    ppaml_phase_init = c_phase_init(tracer, phase, trim(name)//c_null_char)
  end function

  integer function ppaml_counter_init(tracer, counter, name)
    type(ppaml_tracer_t), intent(in) :: tracer
    type(ppaml_counter_t), intent(out) :: counter
    character(*), intent(in) :: name
    ppaml_counter_init = c_counter_init(tracer, counter, trim(name)//c_null_char)
  end function

  ! What last went wrong on this thread.
  function ppaml_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    call c_f_pointer(c_last_error(), letters, [c_strlen(c_last_error())])
    allocate (character(size(letters)) :: message)
    message = transfer(letters, message)
  end function
end module
