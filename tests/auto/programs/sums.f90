module sums
contains
  function square(x)
    square = x * x
  end function
end module

subroutine add(total, i)
  use sums
  total = total + square(real(i))
end subroutine

program main
  total = 0
  do i = 1, 10
    call add(total, i)
  end do
  stop
end program
