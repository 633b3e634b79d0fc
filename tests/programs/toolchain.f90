! The program calls outer, which calls its contained hot, where the time goes to the inlined step.
module work
  implicit none
  private
  public outer
contains
  integer(8) function step(x)
    integer(8), value :: x
    step = (x * x + 7) / (mod(x, 1021_8) + 3) + 99991 ! the hot line
  end function

  subroutine outer(x)
    integer(8) :: x
    call hot(0.15)
    call hot(0.3)
    x = x + 1
  contains
    subroutine hot(seconds)
      real :: seconds, now
      integer :: turn
      do
        do turn = 1, 200000
          x = mod(step(x), 1048576_8)
        end do
        call cpu_time(now)
        if (now > seconds) exit
      end do
    end subroutine
  end subroutine
end module

program driver
  use work
  integer(8) :: x
  x = command_argument_count()
  call outer(x)
  print *, x
end program
