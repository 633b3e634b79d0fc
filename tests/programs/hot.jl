# mix is so small that many samples lie in its prologue or at its return.
@noinline mix(x) = x * 0x9e3779b97f4a7c15 + 1

@noinline function hot(rounds)
    sum = UInt64(0)
    for _ in 1:rounds
        sum = mix(sum)
    end
    return sum
end

println(hot(400_000_000))
