-- Builds the globals that scripts see. Lua 5.1 has no read-only tables, so each shared table is an empty
-- stand-in whose metatable leads to the contents. `hidden` maps one to the other for the guards in
-- sealed.rs, which cover the functions that ignore metatables.
-- luacheck: globals _G string.gfind math.random math.randomseed
local hidden, natives, guard = ...
local error, loadstring, pcall, rawget, type = error, natives.loadstring, pcall, rawget, type
local concat = table.concat

local function seal(contents, shown_metatable)
  local metatable = { __index = contents, __newindex = natives.refuse_write, __metatable = shown_metatable or false }
  local stand_in = setmetatable({}, metatable)
  hidden[stand_in] = contents
  return stand_in, metatable
end

local function strict(contents)
  return setmetatable(contents, { __index = natives.refuse_read })
end

local function pick(from, names)
  local picked = {}
  for name in names:gmatch("%S+") do
    picked[name] = from[name]
  end
  return picked
end

local globals = pick(_G, "_VERSION assert error gcinfo getmetatable ipairs rawequal select tonumber tostring type xpcall")

for name in ("collectgarbage next rawget rawset setmetatable unpack"):gmatch("%S+") do
  globals[name] = guard(name, _G[name])
end
for library, names in pairs({ [coroutine] = "create wrap", [table] = "foreachi sort" }) do
  for name in names:gmatch("%S+") do
    library[name] = guard(name, library[name])
  end
end
for name, replacements in pairs(pick(natives, "string table")) do
  for field, native in pairs(replacements) do
    _G[name][field] = native
  end
end
string.gfind = string.gmatch
math.random, math.randomseed = natives.random, natives.randomseed
hidden.next, hidden.sealed_next = next, globals.next
globals.pairs, globals.loadstring = natives.pairs, loadstring

-- Lua's own would run the reader, and so the collector, in the middle of parsing.
function globals.load(reader, name)
  if type(reader) ~= "function" then
    error("bad argument #1 to 'load' (function expected, got " .. type(reader) .. ")", 2)
  end
  local pieces = {}
  while true do
    local ok, piece = pcall(reader)
    if not ok then
      return nil, piece
    elseif piece == nil or piece == "" then
      return loadstring(concat(pieces), name or "=(load)")
    elseif type(piece) ~= "string" and type(piece) ~= "number" then
      return nil, "reader function must return a string"
    end
    pieces[#pieces + 1] = piece
  end
end

-- A command's error is a table, of which pcall gives only the text.
local function with_error_as_text(ok, ...)
  if not ok and type((...)) == "table" and type(rawget((...), "err")) == "string" then
    return false, rawget((...), "err")
  end
  return ok, ...
end

function globals.pcall(...)
  return with_error_as_text(pcall(...))
end

hidden.json_array = seal({ __is_cjson_array = true })
globals.os = seal({ clock = natives.clock })
for name, library in pairs(pick(_G, "coroutine math string table")) do
  globals[name] = seal(library)
end
for name, library in pairs(pick(natives, "bit cjson cmsgpack redis struct")) do
  globals[name] = seal(library)
end
globals.server = globals.redis
getmetatable("").__metatable = seal({ __index = globals.string })

local stand_in, metatable = seal(strict(globals), (seal({ __index = natives.refuse_read })))
globals._G = stand_in

-- All that a library sees while it loads.
local registrar = pick(natives.redis, "log LOG_DEBUG LOG_VERBOSE LOG_NOTICE LOG_WARNING REDIS_VERSION REDIS_VERSION_NUM")
registrar.register_function = natives.register_function
registrar = seal(strict(registrar))

return { globals, strict({ redis = registrar, server = registrar }), metatable, stand_in }
