require "sinatra/base"

class Counter < Sinatra::Base
  post "/" do
    file = File.join(__dir__, "uploads", "visits")
    File.write(file, "x", mode: "a")
    File.size(file).to_s
  end
end

run Counter
